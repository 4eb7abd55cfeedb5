//! The driver of the microcontroller.
