//! The board-independent application of the fluomix microcontroller.

#![no_std]
