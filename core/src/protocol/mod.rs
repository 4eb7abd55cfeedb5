//! The wire protocol between host and device.
