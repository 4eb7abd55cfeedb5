//! General-purpose pins.

use stm32_metapac::gpio::Gpio;
use stm32_metapac::gpio::vals::{Moder, Ospeedr, Pupdr};

/// A port and a pin number.
#[derive(Clone, Copy)]
pub struct Pin(pub Gpio, pub usize);

impl Pin {
    /// Hands the pin to a peripheral.
    pub fn connect(self, function: u8, pull: Pupdr) {
        let Self(port, pin) = self;
        port.afr(pin / 8).modify(|w| w.set_afr(pin % 8, function));
        port.pupdr().modify(|w| w.set_pupdr(pin, pull));
        port.ospeedr().modify(|w| w.set_ospeedr(pin, Ospeedr::MEDIUM_SPEED));
        port.moder().modify(|w| w.set_moder(pin, Moder::ALTERNATE));
    }

    /// Makes the pin an output, and low.
    pub fn drive(self) {
        self.set(false);
        self.0.moder().modify(|w| w.set_moder(self.1, Moder::OUTPUT));
    }

    pub fn set(self, high: bool) {
        self.0.bsrr().write(|w| if high { w.set_bs(self.1, true) } else { w.set_br(self.1, true) });
    }
}
