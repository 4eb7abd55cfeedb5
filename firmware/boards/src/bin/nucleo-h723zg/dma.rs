//! Streams of DMA1, and the buffers that they share with the processor.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use stm32_metapac::dma::St;
use stm32_metapac::dma::vals::{Dir, Pl, Size};
use stm32_metapac::{DMA1, DMAMUX1};

/// Memory for one stream. It belongs in the uncached `.dma` section.
#[repr(align(8))]
pub struct Buffer<const BYTES: usize>(UnsafeCell<MaybeUninit<[u8; BYTES]>>);

// SAFETY: there is one thread, and the contents are reached only through raw pointers.
unsafe impl<const BYTES: usize> Sync for Buffer<BYTES> {}

impl<const BYTES: usize> Buffer<BYTES> {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }
}

/// A stream between a peripheral's data register and a buffer: a ring inwards, or one block at a
/// time outwards.
pub struct Stream {
    number: usize,
    registers: St,
    buffer: *mut u8,
    bytes: usize,
    /// Bytes a transfer.
    unit: usize,
    /// How far the ring has been read.
    position: usize,
}

impl Stream {
    /// Sets up stream `number`, from 0 to 3, for a DMAMUX `request`. Lower numbers go first.
    pub fn new<const BYTES: usize>(
        number: usize,
        request: u8,
        register: *mut u32,
        size: Size,
        direction: Dir,
        buffer: &'static Buffer<BYTES>,
    ) -> Self {
        let (registers, buffer) = (DMA1.st(number), buffer.0.get().cast::<u8>());
        DMAMUX1.ccr(number).write(|w| w.set_dmareq_id(request));
        registers.par().write_value(register as u32);
        registers.m0ar().write_value(buffer as u32);
        registers.cr().write(|w| {
            w.set_dir(direction);
            w.set_circ(direction == Dir::PERIPHERAL_TO_MEMORY);
            w.set_minc(true);
            w.set_psize(size);
            w.set_msize(size);
            w.set_pl(Pl::HIGH);
            // Required for the USART, which is the only user of single bytes.
            w.set_trbuff(size == Size::BITS8);
        });
        Self { number, registers, buffer, bytes: BYTES, unit: 1 << size.to_bits(), position: 0 }
    }

    /// Starts to fill the ring from its beginning.
    pub fn listen(&mut self) {
        self.position = 0;
        self.enable(self.bytes);
    }

    pub fn stop(&mut self) {
        self.registers.cr().modify(|w| w.set_en(false));
        while self.registers.cr().read().en() {}
    }

    /// Copies what the ring has received since the last call, up to its end, and gives the count.
    ///
    /// If the stream has lapped the reader, a whole lap is skipped. Both protocols detect the gap.
    pub fn read<T: Plain>(&mut self, values: &mut [T]) -> usize {
        let written = (self.bytes - usize::from(self.registers.ndtr().read().ndt()) * self.unit) % self.bytes;
        cortex_m::asm::dmb();
        let waiting = if written >= self.position { written } else { self.bytes } - self.position;
        let count = values.len().min(waiting / size_of::<T>());
        // SAFETY: the range lies in the ring, is aligned, and has been written. Any bits are a `T`.
        unsafe { self.buffer.add(self.position).cast::<T>().copy_to_nonoverlapping(values.as_mut_ptr(), count) };
        self.position = (self.position + count * size_of::<T>()) % self.bytes;
        count
    }

    /// Starts to send some of `bytes`, unless the last block is still leaving, and gives the count.
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        if bytes.is_empty() || self.registers.cr().read().en() {
            return 0;
        }
        let count = bytes.len().min(self.bytes);
        // SAFETY: the stream is idle, and the buffer holds that many.
        unsafe { self.buffer.copy_from_nonoverlapping(bytes.as_ptr(), count) };
        cortex_m::asm::dsb();
        self.enable(count);
        count
    }

    fn enable(&mut self, bytes: usize) {
        // A stream does not start while one of its flags is set.
        DMA1.ifcr(0).write(|w| {
            w.set_tcif(self.number, true);
            w.set_htif(self.number, true);
            w.set_teif(self.number, true);
            w.set_dmeif(self.number, true);
            w.set_feif(self.number, true);
        });
        self.registers.ndtr().write(|w| w.set_ndt((bytes / self.unit) as u16));
        self.registers.cr().modify(|w| w.set_en(true));
    }
}

/// The integers that rings hold.
pub trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for i16 {}
