//! A cable that tests can tamper with.

use std::io;
use std::time::Duration;

use fluomix::device::Port;

/// Changes bytes on their way.
pub type Tamper = Box<dyn FnMut(&mut Vec<u8>)>;

/// A port with faults to order. It starts without any.
pub struct Wire<P> {
    /// The port at the far end.
    pub inner: P,
    /// Applied to each request.
    pub outgoing: Tamper,
    /// Applied to each read.
    pub incoming: Tamper,
    /// While this is set, every call fails and whatever the device sends is lost.
    pub cut: bool,
}

impl<P: Port> Wire<P> {
    /// A sound cable to a port.
    pub fn new(inner: P) -> Self {
        Self { inner, outgoing: Box::new(|_| {}), incoming: Box::new(|_| {}), cut: false }
    }

    fn carry(&mut self) -> io::Result<&mut P> {
        if self.cut {
            self.inner.read()?;
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(&mut self.inner)
    }
}

impl<P: Port> Port for Wire<P> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut bytes = bytes.to_vec();
        (self.outgoing)(&mut bytes);
        self.carry()?.write(&bytes)
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = self.carry()?.read()?;
        (self.incoming)(&mut bytes);
        Ok(bytes)
    }

    fn reopen(&mut self) -> io::Result<()> {
        self.carry()?.reopen()
    }

    fn elapsed(&self) -> Duration {
        self.inner.elapsed()
    }
}
