//! What the application needs from the hardware.

/// A microcontroller with a serial port and a digitiser bus. No method may wait.
pub trait Board {
    /// What `fluomix device info` calls it; at most 32 bytes.
    const NAME: &str;
    /// The rate of [`Self::cycles`].
    const CYCLES_PER_SECOND: u32;

    /// A count of processor cycles that wraps.
    fn cycles(&mut self) -> u32;

    /// Takes bytes that have come from the host, and gives their number.
    fn receive(&mut self, bytes: &mut [u8]) -> usize;

    /// Starts to send some of `bytes`, and gives their number.
    fn send(&mut self, bytes: &[u8]) -> usize;

    /// Empties the bus, and has the scanner start at its first pixel with pulse number zero.
    fn start_digitiser(&mut self);

    /// Stops the scanner, if it is running.
    fn stop_digitiser(&mut self);

    /// Takes words that have come on the [bus](crate::bus), and gives their number.
    ///
    /// Words may be lost if they are not taken in time, but must not be reordered.
    fn read_bus(&mut self, words: &mut [i16]) -> usize;

    /// The most stack used so far, and the stack's size, in bytes.
    fn stack(&self) -> (u32, u32);
}
