//! Byte streams to a device.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fluomix_core::protocol::BAUD;
use fluomix_engine::{Error, Result};
use serialport::SerialPort;

/// How long a read waits for the first byte.
const WAIT: Duration = Duration::from_millis(5);
const CHUNK_BYTES: usize = 4096;
/// Reads that may await their turn: at most 64 MB, and at least several seconds of a full link.
const QUEUED_CHUNKS: usize = 16_384;

/// A byte stream to a device. Bytes may be lost or damaged; an error means that it is unplugged.
pub trait Port {
    /// Sends bytes.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Waits a few milliseconds at most, and gives what has come.
    fn read(&mut self) -> io::Result<Vec<u8>>;

    /// Tries once to plug it in again.
    fn reopen(&mut self) -> io::Result<()>;

    /// The time since it was first opened, on the clock that the device behind it lives by.
    fn elapsed(&self) -> Duration;
}

/// A serial port.
///
/// The link has no flow control and the system buffers only milliseconds of it, so a thread does
/// nothing but read. A slow disk then costs no pixels.
pub struct Serial {
    name: String,
    opened: Instant,
    connection: Option<Connection>,
}

struct Connection {
    port: Box<dyn SerialPort>,
    chunks: Receiver<io::Result<Vec<u8>>>,
    closing: Arc<AtomicBool>,
    reader: JoinHandle<()>,
}

impl Serial {
    /// Opens the port of this name, such as `/dev/ttyACM0` or `COM3`.
    pub fn open(name: &str) -> Result<Self> {
        let mut serial = Self { name: name.to_owned(), opened: Instant::now(), connection: None };
        serial.reopen().map_err(|error| {
            Error::input(format!("cannot open the serial port {name}: {error}; `fluomix device list` shows the ports"))
        })?;
        Ok(serial)
    }

    fn connection(&mut self) -> io::Result<&mut Connection> {
        self.connection.as_mut().ok_or_else(|| ErrorKind::NotConnected.into())
    }

    /// Returns only once the reader has let go, since the port opens for one user at a time.
    fn close(&mut self) {
        if let Some(Connection { closing, chunks, reader, .. }) = self.connection.take() {
            closing.store(true, Ordering::Relaxed);
            drop(chunks);
            let _ = reader.join();
        }
    }
}

fn keep_reading(mut port: Box<dyn SerialPort>, chunks: &SyncSender<io::Result<Vec<u8>>>, closing: &AtomicBool) {
    let mut buffer = [0; CHUNK_BYTES];
    while !closing.load(Ordering::Relaxed) {
        let chunk = match port.read(&mut buffer) {
            Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Interrupted) => continue,
            Ok(0) => Err(ErrorKind::BrokenPipe.into()),
            read => read.map(|count| buffer[..count].to_vec()),
        };
        let failed = chunk.is_err();
        if chunks.send(chunk).is_err() || failed {
            return;
        }
    }
}

impl Port for Serial {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.connection()?.port.write_all(bytes) {
            // What did not fit is lost like any other byte, and the request will be repeated.
            Err(error) if error.kind() == ErrorKind::TimedOut => Ok(()),
            written => written,
        }
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        match self.connection()?.chunks.recv_timeout(WAIT) {
            Ok(chunk) => chunk,
            Err(RecvTimeoutError::Timeout) => Ok(Vec::new()),
            Err(RecvTimeoutError::Disconnected) => Err(ErrorKind::BrokenPipe.into()),
        }
    }

    fn reopen(&mut self) -> io::Result<()> {
        self.close();
        let port = serialport::new(&self.name, BAUD).timeout(WAIT).open().inspect_err(|_| thread::sleep(WAIT))?;
        let (sender, chunks) = mpsc::sync_channel(QUEUED_CHUNKS);
        let closing = Arc::new(AtomicBool::new(false));
        let (reading_end, flag) = (port.try_clone()?, Arc::clone(&closing));
        let reader = thread::spawn(move || keep_reading(reading_end, &sender, &flag));
        self.connection = Some(Connection { port, chunks, closing, reader });
        Ok(())
    }

    fn elapsed(&self) -> Duration {
        self.opened.elapsed()
    }
}

impl Drop for Serial {
    fn drop(&mut self) {
        self.close();
    }
}

/// Each USB serial port's name and description, and whether it is an ST-LINK's.
pub fn usb_ports() -> Result<Vec<(String, String, bool)>> {
    /// STMicroelectronics, whose ST-LINK is the board's serial port.
    const ST_VENDOR_ID: u16 = 0x0483;

    let ports = serialport::available_ports().map_err(|error| Error::failed(format!("cannot list ports: {error}")))?;
    let described = ports.into_iter().filter_map(|port| {
        let serialport::SerialPortType::UsbPort(usb) = port.port_type else { return None };
        let description = [usb.product, usb.serial_number].into_iter().flatten().collect::<Vec<_>>().join(", ");
        // macOS lists every port twice, and only its `cu` name opens without a carrier.
        (!port.port_name.starts_with("/dev/tty.")).then_some((port.port_name, description, usb.vid == ST_VENDOR_ID))
    });
    Ok(described.collect())
}
