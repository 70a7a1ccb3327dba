//! A whole program around one launch. The kernel is the PTX itself, as inline assembly, so that it goes through the
//! compiler's own ptxas and not the driver's.

use std::fmt::Write;

use cuvet_check::Specimen;
use cuvet_check::specimen::Allocation;
use cuvet_ptx::syntax::{Item, Signature};
use cuvet_ptx::{Linkage, Module, StateSpace};

use super::launch::Case;
use crate::ptx::rename;

const MOST_BYTES: u64 = 1 << 20;

/// A `.cu` file that prints each word that differs from `expected`. `None` if the PTX calls functions or needs the
/// values of its variables, if the launch has clusters or is cooperative, or if its input is large.
pub fn reproducer(case: &Case, expected: &Specimen) -> Option<String> {
    let launch = &case.launch;
    let bytes = launch.allocations.iter().fold(0u64, |sum, allocation| sum.saturating_add(allocation.size));
    if launch.cluster.is_some() || launch.cooperative || bytes > MOST_BYTES {
        return None;
    }
    let module = Module::parse(case.ptx.as_str()).ok()?;
    let mut text = format!("#include <cstdio>\n#include <cstring>\n\n{}\n", kernel(&module, launch)?);
    text += HELPERS;
    text += "int main() {\n";
    for (index, allocation) in launch.allocations.iter().enumerate() {
        let after = expected.allocations.iter().find(|after| after.address == allocation.address)?;
        _ = writeln!(
            text,
            "  char *memory{index};\n  cudaMalloc(&memory{index}, {});",
            allocation.size.next_multiple_of(4)
        );
        text += &array(&format!("input{index}"), &contents(allocation));
        text += &array(&format!("expected{index}"), &contents(after));
    }
    text += &array("parameters", &launch.parameters);
    text += &relocations("parameters", &launch.parameters, launch);
    for (index, (before, after)) in launch.allocations.iter().zip(&expected.allocations).enumerate() {
        text += &relocations(&format!("input{index}"), &contents(before), launch);
        text += &relocations(&format!("expected{index}"), &contents(after), launch);
        _ = writeln!(text, "  cudaMemcpy(memory{index}, input{index}, sizeof input{index}, cudaMemcpyHostToDevice);");
    }
    let offsets = module.kernel(&launch.kernel)?.parameters.iter();
    let arguments: String = offsets.map(|parameter| format!("(char *)parameters + {}, ", parameter.offset)).collect();
    let [grid, block] = [launch.grid, launch.block].map(|[x, y, z]| format!("dim3({x}, {y}, {z})"));
    let shared = launch.dynamic_shared_bytes;
    if shared > 0 {
        _ = writeln!(text, "  cudaFuncSetAttribute(reduced, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared});");
    }
    _ = writeln!(
        text,
        "  void *arguments[] = {{{arguments}nullptr}};\n  \
         cudaError_t status = cudaLaunchKernel((void *)reduced, {grid}, {block}, arguments, {shared}, 0);\n  \
         if (status == cudaSuccess) status = cudaDeviceSynchronize();\n  \
         int wrong = status != cudaSuccess;\n  \
         if (wrong) printf(\"expected no error, actual: %s\\n\", cudaGetErrorString(status));"
    );
    for index in 0..launch.allocations.len() {
        _ = writeln!(text, "  wrong += compare({index}, memory{index}, expected{index}, sizeof expected{index} / 4);");
    }
    Some(text + "  puts(wrong ? \"wrong\" : \"right\");\n  return wrong != 0;\n}\n")
}

const HELPERS: &str = r#"void point(void *at, char *target) { memcpy(at, &target, sizeof target); }

int compare(int buffer, char *memory, const unsigned *expected, int words) {
  int wrong = 0;
  unsigned *actual = new unsigned[words]();
  cudaMemcpy(actual, memory, 4 * words, cudaMemcpyDeviceToHost);
  for (int i = 0; i < words; i++)
    if (actual[i] != expected[i] && wrong++ < 16)
      printf("buffer %d, word %d: expected 0x%08x, actual 0x%08x\n", buffer, i, expected[i], actual[i]);
  delete[] actual;
  cudaFree(memory);
  return wrong;
}

"#;

fn kernel(module: &Module, launch: &Specimen) -> Option<String> {
    let (mut lines, mut signature, mut shared) = (Vec::new(), None, String::new());
    for item in module.tree().ok()? {
        match item {
            Item::Variable(variable) if variable.space == StateSpace::Shared && variable.linkage == Linkage::Extern => {
                shared += &format!(
                    "  extern __shared__ __align__(16) char {0}[];\n  asm volatile(\"\" :: \"l\"({0}));\n",
                    variable.name
                );
            }
            Item::Variable(variable) if launch.variables.iter().any(|own| own.name == variable.name) => return None,
            Item::Variable(variable) => {
                lines.push(format!("{};", cuvet_ptx::Declaration { linkage: Linkage::Internal, ..variable }))
            }
            Item::Function(own, Some(body)) if own.name == launch.kernel => {
                lines.extend(body.iter().map(|statement| statement.kind.to_string()));
                signature = Some(own);
            }
            Item::Function(own, _) if own.name != launch.kernel => return None,
            _ => {}
        }
    }
    let signature = signature?;
    let mut text = heading(&signature) + &shared + "  asm volatile(\"{\\n\"\n";
    // With no operands, `%` means nothing to either compiler.
    for line in lines {
        let line = renamed(&line, &signature).replace('"', "\\\"");
        _ = writeln!(text, "    \"{line}\\n\"");
    }
    Some(text + "    \"}\");\n}\n")
}

fn heading(signature: &Signature) -> String {
    let parameters: Vec<String> = (signature.parameters.iter())
        .map(|parameter| match (parameter.size(), parameter.dimensions.is_empty()) {
            (1, true) => "unsigned char".into(),
            (2, true) => "unsigned short".into(),
            (4, true) => "unsigned".into(),
            (8, true) => "unsigned long long".into(),
            (size, _) => format!("Bytes<{size}, {}>", parameter.align()),
        })
        .collect();
    let named: Vec<String> = parameters.iter().enumerate().map(|(index, ty)| format!("{ty} param_{index}")).collect();
    let parameters = named.join(", ");
    let bytes = "template <int Size, int Align> struct alignas(Align) Bytes { char bytes[Size]; };\n\n";
    let bounds = signature.tuning("maxntid").map(|sizes| {
        let blocks = signature.tuning("minnctapersm").and_then(<[u32]>::first).map(|blocks| format!(", {blocks}"));
        format!("__launch_bounds__({}{}) ", sizes.iter().product::<u32>(), blocks.unwrap_or_default())
    });
    let (bytes, bounds) = (if parameters.contains('<') { bytes } else { "" }, bounds.unwrap_or_default());
    format!("{bytes}extern \"C\" __global__ void {bounds}reduced({parameters}) {{\n")
}

/// Parameters take the names that both compilers give them, and `$`, which inline assembly reserves, goes.
fn renamed(line: &str, signature: &Signature) -> String {
    let position = |word: &str| signature.parameters.iter().position(|parameter| parameter.name == word);
    rename(line, |word| position(word).map(|index| format!("reduced_param_{index}"))).replace('$', "_")
}

fn contents(allocation: &Allocation) -> Vec<u8> {
    let mut bytes = vec![0; allocation.size as usize];
    for piece in &allocation.data {
        bytes.iter_mut().skip(piece.offset as usize).zip(&piece.bytes).for_each(|(to, from)| *to = *from);
    }
    bytes
}

fn array(name: &str, bytes: &[u8]) -> String {
    let word = |chunk: &[u8]| chunk.iter().rev().fold(0u32, |word, &byte| word << 8 | u32::from(byte));
    let mut words: Vec<String> = bytes.chunks(4).map(|chunk| format!("{:#x}", word(chunk))).collect();
    let count = words.len().max(1);
    words.truncate(words.iter().rposition(|word| word != "0x0").map_or(0, |last| last + 1));
    let rows: Vec<String> = words.chunks(8).map(|row| row.join(", ")).collect();
    format!("  static unsigned {name}[{count}] = {{{}}};\n", rows.join(",\n    "))
}

/// Makes each pointer among the bytes point into the program's own memory.
fn relocations(name: &str, bytes: &[u8], launch: &Specimen) -> String {
    let pointers = bytes.as_chunks().0.iter().enumerate().filter_map(|(at, word)| {
        let address = u64::from_le_bytes(*word);
        let holds =
            |memory: &Allocation| address.checked_sub(memory.address).is_some_and(|offset| offset <= memory.size);
        let index = launch.allocations.iter().rposition(holds)?;
        Some(format!(
            "  point({name} + {}, memory{index} + {});\n",
            2 * at,
            address - launch.allocations[index].address
        ))
    });
    pointers.collect()
}
