//! Holds the scoreboard check against `missing_waits.txt`, the mutants that were run on a real GPU.

use std::path::Path;

use cuvet_sass::{Control, Cubin, Disassembly, find_hazards};
use cuvet_toolchain::{BuildRequest, Disassembler, Home, Project};
use object::{Object, ObjectSection};

#[test]
fn each_wait_that_was_taken_out_on_a_gpu_is_found() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/hardware/missing_waits.cu");
    let (home, request) =
        (Home::from_env().unwrap(), BuildRequest { sources: vec![source.clone()], ..Default::default() });
    let (_, bytes) = Project::new(home.clone(), Some("nvcc@13.0".into()), request).device_code(Some(&source)).unwrap();
    let disassembly = Disassembly::new(Disassembler::new(&home).disassemble(&bytes, &["-c"]).unwrap());
    let hazards = |bytes: &[u8], kernel| find_hazards(&Cubin::parse(bytes).unwrap(), &disassembly, kernel).unwrap();
    let (file, recording) =
        (object::File::parse(&*bytes).unwrap(), include_str!("../../../tests/hardware/missing_waits.txt"));
    assert!(recording.contains("wrong in 20 of 20"));
    for line in recording.lines() {
        let [kernel, offset, scoreboard, ..] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (offset, scoreboard) = (u32::from_str_radix(offset, 16).unwrap(), scoreboard[2..].parse::<u8>().unwrap());
        assert_eq!(hazards(&bytes, kernel), []);

        let (start, _) = file.section_by_name(&format!(".text.{kernel}")).unwrap().file_range().unwrap();
        let mut mutant = bytes.clone();
        let encoding = mutant[start as usize + offset as usize..].first_chunk_mut().unwrap();
        let control = Control::decode(*encoding);
        *encoding = Control { waits: control.waits & !(1 << scoreboard), ..control }.encode(*encoding);
        assert!(hazards(&mutant, kernel).iter().any(|hazard| hazard.consumer.position == offset), "{line}");
    }
}
