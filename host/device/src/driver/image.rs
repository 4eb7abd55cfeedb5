//! A firmware image: the chip that it is for, the memory that it takes, and its log messages.

use std::ops::Range;
use std::path::{Path, PathBuf};

use defmt_decoder::{DecodeError, Table};
use fluomix_engine::{Error, Result};
use object::elf::PT_LOAD;
use object::read::elf::{ElfFile32, ProgramHeader};
use object::{Architecture, LittleEndian, Object, ObjectSection, SectionKind};

/// The section in which the firmware names its chip.
const CHIP_SECTION: &str = ".fluomix_chip";

/// An ELF file that `firmware/boards` has built.
pub struct Image {
    /// The file.
    pub path: PathBuf,
    /// The chip that it was built for.
    pub chip: String,
    /// The addresses that flashing writes.
    pub flash: Vec<Range<u64>>,
    /// Its static data, buffers and stack together.
    pub ram_bytes: u64,
    /// Where its logs wait for a probe.
    pub(super) rtt_address: Option<u64>,
    logs: Table,
}

impl Image {
    /// Reads an image, and refuses any file that is not fluomix firmware.
    pub fn open(path: &Path) -> Result<Self> {
        let refuse = |cause: &str| {
            Error::input(format!("{cause}; give the file that `cargo build --release` makes in firmware/boards"))
                .in_file(path)
        };
        let bytes = std::fs::read(path).map_err(|error| refuse(&format!("cannot read the image: {error}")))?;
        let elf = ElfFile32::<LittleEndian>::parse(&*bytes).ok().filter(|elf| elf.architecture() == Architecture::Arm);
        let elf = elf.ok_or_else(|| refuse("this is no ELF file for a 32-bit ARM chip"))?;
        let chip = elf.section_by_name(CHIP_SECTION).and_then(|section| section.data().ok());
        let (Some(chip), Ok(Some(logs))) = (chip, Table::parse(&bytes)) else {
            return Err(refuse("this is not fluomix firmware"));
        };
        let loaded = elf.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == PT_LOAD);
        let flash = loaded.map(|segment| {
            let start = u64::from(segment.p_paddr(LittleEndian));
            start..start + u64::from(segment.p_filesz(LittleEndian))
        });
        let in_ram = |kind| matches!(kind, SectionKind::Data | SectionKind::UninitializedData);
        Ok(Self {
            path: path.to_owned(),
            chip: String::from_utf8_lossy(chip).escape_debug().to_string(),
            flash: flash.filter(|range| !range.is_empty()).collect(),
            ram_bytes: elf.sections().filter(|section| in_ram(section.kind())).map(|section| section.size()).sum(),
            rtt_address: probe_rs::rtt::find_rtt_control_block_in_raw_file(&bytes).ok().flatten(),
            logs,
        })
    }

    /// The flash memory that it takes.
    pub fn flash_bytes(&self) -> u64 {
        self.flash.iter().map(|range| range.end - range.start).sum()
    }

    /// A function that takes the bytes of its log, cut anywhere, and gives the lines that they end.
    pub fn log_decoder(&self) -> impl FnMut(&[u8]) -> Vec<String> {
        let mut decoder = self.logs.new_stream_decoder();
        move |bytes| {
            decoder.received(bytes);
            let next = || match decoder.decode() {
                Ok(frame) => Some(frame.display(false).to_string()),
                Err(DecodeError::Malformed) => Some("(a damaged message; is this the image on the board?)".to_owned()),
                Err(DecodeError::UnexpectedEof) => None,
            };
            std::iter::from_fn(next).collect()
        }
    }
}
