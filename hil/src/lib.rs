//! Hardware-in-the-loop tests of the firmware.
