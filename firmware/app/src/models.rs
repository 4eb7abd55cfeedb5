//! Two model slots: one in use, and one that an upload fills. They change places whole.

use fluomix_core::protocol::Refusal;
use fluomix_core::stream::{Header, Model, Segment};

pub struct Models {
    slots: [Model; 2],
    ids: [u8; 2],
    active: usize,
    has_model: bool,
    upload: Upload,
    weights_received: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Upload {
    None,
    Open,
    Committed,
}

impl Models {
    pub const EMPTY: Self = Self {
        slots: [Model::EMPTY; 2],
        ids: [0; 2],
        active: 0,
        has_model: false,
        upload: Upload::None,
        weights_received: 0,
    };

    /// The model in use, and its name.
    pub fn active(&self) -> Option<(u8, &Model)> {
        self.has_model.then(|| (self.ids[self.active], &self.slots[self.active]))
    }

    pub fn begin(&mut self, id: u8, header: Header) -> Result<(), Refusal> {
        if !header.is_valid() {
            return Err(Refusal::Invalid);
        }
        let spare = 1 - self.active;
        self.slots[spare].header = header;
        self.slots[spare].segments.clear();
        (self.ids[spare], self.upload, self.weights_received) = (id, Upload::Open, 0);
        Ok(())
    }

    pub fn add_weights(&mut self, id: u8, offset: usize, values: &[i16]) -> Result<(), Refusal> {
        let in_order = offset == self.weights_received;
        let model = self.open(id).filter(|_| in_order).ok_or(Refusal::Incomplete)?;
        let (samples, rank) = (model.samples(), model.rank());
        if offset + values.len() > samples * rank {
            return Err(Refusal::Invalid);
        }
        for (index, &value) in (offset..).zip(values) {
            model.weights[index / samples].0[index % samples] = value;
        }
        self.weights_received += values.len();
        Ok(())
    }

    pub fn add_segments(&mut self, id: u8, offset: usize, values: &[Segment]) -> Result<(), Refusal> {
        let model = self.open(id).filter(|model| model.segments.len() == offset).ok_or(Refusal::Incomplete)?;
        model.segments.extend_from_slice(values).map_err(|_| Refusal::Invalid)
    }

    /// Accepts the upload if it is whole, and has the `samples` that a running scan delivers.
    pub fn commit(&mut self, id: u8, samples: Option<usize>) -> Result<(), Refusal> {
        let received = self.weights_received;
        let model = self.open(id).ok_or(Refusal::Incomplete)?;
        if received != model.samples() * model.rank() || !model.complete() {
            return Err(Refusal::Incomplete);
        }
        if samples.is_some_and(|samples| samples != model.samples()) {
            return Err(Refusal::WrongLength);
        }
        self.upload = Upload::Committed;
        Ok(())
    }

    /// Puts a committed model to use. Call this only between frames.
    pub fn switch(&mut self) {
        if self.upload == Upload::Committed {
            (self.active, self.has_model, self.upload) = (1 - self.active, true, Upload::None);
            log!(info, "using model {}", self.ids[self.active]);
        }
    }

    fn open(&mut self, id: u8) -> Option<&mut Model> {
        let spare = 1 - self.active;
        (self.upload == Upload::Open && self.ids[spare] == id).then(|| &mut self.slots[spare])
    }
}
