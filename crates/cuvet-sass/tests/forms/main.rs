//! Holds single instructions against the hashes that `record.cpp` printed on a real GPU.
//!
//! Each runs in a frame that loads `operands.txt` into its registers and stores what it may have written.

use cuvet_device::memory::{Kind, Memory, View};
use cuvet_engine::{Kernel, Launch, Schedule, Simd};
use cuvet_ir::Dim3;
use cuvet_sass::{Addresses, Cubin, Disassembly, lower};
use cuvet_toolchain::{Arch, Home, Toolchain};
use object::{Object, ObjectSection};

const BLOCK: u32 = 256;
const OPERAND_BYTES: usize = 32;
const RESULT_BYTES: usize = 16;
const INSTRUCTION_BYTES: usize = 16;

/// A line of a recording.
#[derive(Clone, Copy)]
struct Line<'a> {
    /// `frame`, `slot`, or the hash of the results.
    tag: &'a str,
    encoding: u128,
    text: &'a str,
}

fn lines(recording: &str) -> Vec<Line<'_>> {
    let mut lines = recording.lines().filter(|line| !line.starts_with('#'));
    assert_eq!(lines.next(), Some("format 1"));
    let read = |line| {
        let (tag, rest) = str::split_once(line, ' ').unwrap();
        let (encoding, text) = rest.trim_start().split_once(' ').unwrap();
        Line { tag, encoding: u128::from_str_radix(encoding, 16).unwrap(), text }
    };
    lines.map(read).collect()
}

struct Bench<'a> {
    cubin: Vec<u8>,
    /// Where the kernel's code lies in the cubin.
    code: std::ops::Range<usize>,
    frame: Vec<Line<'a>>,
    operands: Vec<u8>,
}

impl<'a> Bench<'a> {
    fn new(frame: Vec<Line<'a>>) -> Self {
        let toolchain = Toolchain::resolve(&Home::from_env().unwrap(), Some("nvcc@13.0")).unwrap();
        let cubin = toolchain.assemble(include_str!("host.ptx"), Arch::SM_90, &[]).unwrap();
        let elf = object::read::elf::ElfFile64::<object::Endianness>::parse(&cubin[..]).unwrap();
        let (start, size) = elf.section_by_name(".text.form").unwrap().file_range().unwrap();
        let words = include_str!("operands.txt").split_whitespace().map(|word| u32::from_str_radix(word, 16).unwrap());
        let (code, operands) = (start as usize..(start + size) as usize, words.flat_map(u32::to_le_bytes).collect());
        Bench { cubin, code, frame, operands }
    }

    fn kernel(&self, form: Line) -> Kernel {
        let (mut cubin, mut listing) = (self.cubin.clone(), "\t.section\t.text.form,\n".to_owned());
        for (index, bytes) in cubin[self.code.clone()].chunks_mut(INSTRUCTION_BYTES).enumerate() {
            let line = self.frame[index.min(self.frame.len() - 1)];
            let line = if line.tag == "slot" { form } else { line };
            bytes.copy_from_slice(&line.encoding.to_le_bytes());
            listing += &format!("/*{:04x}*/ {} ;\n", index * INSTRUCTION_BYTES, line.text);
        }
        let (cubin, addresses) = (Cubin::parse(&cubin).unwrap(), Addresses { variables: &[], constant_bank: 0 });
        Kernel::new(lower(&cubin, &Disassembly::new(listing), "form", addresses).unwrap(), Simd::widest())
    }

    /// Every thread's results, or why there are none.
    fn run(&self, form: Line) -> Result<Vec<u8>, String> {
        let (memory, threads) = (Memory::new(), self.operands.len() / OPERAND_BYTES);
        let mut results = vec![0; threads * RESULT_BYTES];
        let buffers = [&self.operands, &results];
        let addresses = buffers.map(|bytes| memory.allocate(bytes.len() as u64, Kind::Device).unwrap().address());
        memory.write(addresses[0], &self.operands).unwrap();
        let (parameters, line) = (addresses.map(u64::to_le_bytes).concat(), |x| Dim3 { x, y: 1, z: 1 });
        let launch = Launch::new(line(threads as u32 / BLOCK), line(BLOCK), &parameters);
        let outcome = self.kernel(form).run(&launch, View::Real(&memory), &Schedule::default(), None);
        assert_eq!(outcome.map_err(|reason| reason.to_string())?.failure, None, "{}", form.text);
        memory.read(addresses[1], &mut results).unwrap();
        Ok(results)
    }
}

fn hash(results: &[u8]) -> String {
    let mix = |hash: u32, &word| {
        let mixed = (hash ^ u32::from_le_bytes(word)).wrapping_mul(0x9e37_79b1);
        mixed ^ mixed >> 15
    };
    format!("{:08x}", results.as_chunks().0.iter().fold(0, mix))
}

#[test]
fn every_recorded_form_matches() {
    let (frame, forms): (Vec<_>, Vec<_>) =
        lines(include_str!("sm_90.txt")).into_iter().partition(|line| matches!(line.tag, "frame" | "slot"));
    assert!(forms.len() > 1000);
    let bench = Bench::new(frame);
    let complaint = |&form: &Line| match bench.run(form) {
        Ok(results) => (hash(&results) != form.tag).then(|| format!("{}: differs", form.text)),
        Err(reason) => Some(format!("{}: {reason}", form.text)),
    };
    let complaints: Vec<String> = forms.iter().filter_map(complaint).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}
