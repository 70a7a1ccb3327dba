//! A whole program around one launch. The kernel is the PTX itself, as inline assembly, so that it goes through the
//! compiler's own ptxas and not the driver's.

use std::fmt::Write;

use cuvet_check::SavedLaunch;
use cuvet_check::saved_launch::{Allocation, Piece};
use cuvet_ptx::syntax::{Item, Signature};
use cuvet_ptx::{Declaration, Linkage, Module, StateSpace};

use super::launch::Case;
use crate::ptx::rename;

/// Of those that are not zero, and of all.
const MAX_BYTES: [u64; 2] = [1 << 20, 256 << 20];

/// A `.cu` file that prints each word that differs from `expected`. The parameters lie at `offsets`. `None` if the PTX
/// calls functions, if the launch has clusters or is cooperative, or if its input is large.
pub fn reproducer(case: &Case, expected: &SavedLaunch, offsets: &[u32]) -> Option<String> {
    let launch = &case.launch;
    let given = launch.allocations.iter().flat_map(|allocation| &allocation.data).map(|piece| piece.bytes.len() as u64);
    let bytes = launch.allocations.iter().fold(0u64, |sum, allocation| sum.saturating_add(allocation.size));
    if launch.cluster.is_some() || launch.cooperative || given.sum::<u64>() > MAX_BYTES[0] || bytes > MAX_BYTES[1] {
        return None;
    }
    let module = Module::parse(case.ptx.as_str()).ok()?;
    let (kernel, variables) = kernel(&module, launch, expected)?;
    Some(format!("{kernel}\n{}", main(launch, expected, offsets, &variables)?))
}

/// What follows a kernel called `reduced`, whose parameters lie at `offsets`.
pub fn host_part(launch: &SavedLaunch, expected: &SavedLaunch, offsets: &[u32]) -> Option<String> {
    main(launch, expected, offsets, &[])
}

/// `variables` are declared already, as `variable0` and so on.
fn main(launch: &SavedLaunch, expected: &SavedLaunch, offsets: &[u32], variables: &[Declaration]) -> Option<String> {
    let mut text =
        format!("#include <cstdio>\n#include <cstring>\n#include <initializer_list>\n\n{HELPERS}int main() {{\n");
    let mut buffers = Vec::new();
    for (index, before) in launch.allocations.iter().enumerate() {
        let after = expected.allocations.iter().find(|after| after.address == before.address)?;
        _ = writeln!(
            text,
            "  char *memory{index};\n  cudaMalloc(&memory{index}, {});",
            before.size.next_multiple_of(4)
        );
        buffers.push([before, after].map(|allocation| contents(allocation.size, &allocation.data)));
    }
    for (number, variable) in variables.iter().enumerate() {
        let index = buffers.len();
        _ = writeln!(
            text,
            "  char *memory{index};\n  cudaGetSymbolAddress((void **)&memory{index}, variable{number});"
        );
        buffers.push(
            [launch, expected].map(|state| contents(variable.size(), value(state, variable).unwrap_or_default())),
        );
    }
    text += &array("parameters", &launch.parameters, launch);
    for (index, [before, after]) in buffers.iter().enumerate() {
        text += &array(&format!("input{index}"), before, launch);
        text += &array(&format!("expected{index}"), after, launch);
        _ = writeln!(text, "  cudaMemcpy(memory{index}, input{index}, sizeof input{index}, cudaMemcpyHostToDevice);");
    }
    let arguments: String = offsets.iter().map(|offset| format!("(char *)parameters + {offset}, ")).collect();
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
    for index in 0..buffers.len() {
        _ = writeln!(text, "  wrong += compare({index}, memory{index}, expected{index}, sizeof expected{index} / 4);");
    }
    Some(text + "  puts(wrong ? \"wrong\" : \"right\");\n  return wrong != 0;\n}\n")
}

const HELPERS: &str = r#"void point(void *at, char *target) { memcpy(at, &target, sizeof target); }
void put(unsigned *at, std::initializer_list<unsigned> words) { memcpy(at, words.begin(), 4 * words.size()); }

int compare(int buffer, char *memory, const unsigned *expected, int words) {
  int wrong = 0;
  unsigned *actual = new unsigned[words]();
  cudaMemcpy(actual, memory, 4 * words, cudaMemcpyDeviceToHost);
  for (int i = 0; i < words; i++)
    if (actual[i] != expected[i] && wrong++ < 16)
      printf("buffer %d, word %d: expected 0x%08x, actual 0x%08x\n", buffer, i, expected[i], actual[i]);
  delete[] actual;
  return wrong;
}

"#;

/// `None` if it has its initial value.
fn value<'a>(state: &'a SavedLaunch, variable: &Declaration) -> Option<&'a [Piece]> {
    state.variables.iter().find(|own| own.name == variable.name).map(|own| &*own.data)
}

/// With the variables that the host sets or reads.
fn kernel(module: &Module, launch: &SavedLaunch, expected: &SavedLaunch) -> Option<(String, Vec<Declaration>)> {
    let (mut lines, mut signature, mut shared) = (Vec::new(), None, String::new());
    let (mut text, mut variables) = (String::new(), Vec::new());
    for item in module.tree().ok()? {
        match item {
            Item::Variable(variable) if variable.space == StateSpace::Shared && variable.linkage == Linkage::Extern => {
                shared += &format!(
                    "  extern __shared__ __align__(16) char {0}[];\n  asm volatile(\"\" :: \"l\"({0}));\n",
                    variable.name
                );
            }
            Item::Variable(variable) if value(launch, &variable).or(value(expected, &variable)).is_some() => {
                if variable.initialiser.is_some() && value(launch, &variable).and(value(expected, &variable)).is_none()
                {
                    return None;
                }
                let space = if variable.space == StateSpace::Constant { "__constant__" } else { "__device__" };
                let (align, words) = (variable.align().max(4), variable.size().div_ceil(4));
                _ = writeln!(text, "{space} __align__({align}) unsigned variable{}[{words}];", variables.len());
                variables.push(variable);
            }
            Item::Variable(variable) => {
                lines.push(format!("{};", Declaration { linkage: Linkage::Internal, ..variable }))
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
    text += &(heading(&signature) + &shared + "  asm volatile(\"{\\n\"\n");
    // With no operands, `%` means nothing to either compiler.
    for line in lines {
        let line = renamed(&line, &signature, &variables).replace('"', "\\\"");
        _ = writeln!(text, "    \"{line}\\n\"");
    }
    Some((text + "    \"}\");\n}\n", variables))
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
fn renamed(line: &str, signature: &Signature, variables: &[Declaration]) -> String {
    let among = |list: &[Declaration], word: &str, stem: &str| {
        list.iter().position(|declared| declared.name == word).map(|index| format!("{stem}{index}"))
    };
    let new = |word: &str| among(&signature.parameters, word, "reduced_param_").or(among(variables, word, "variable"));
    rename(line, new).replace('$', "_")
}

fn contents(size: u64, data: &[Piece]) -> Vec<u8> {
    let mut bytes = vec![0; size as usize];
    for piece in data {
        bytes.iter_mut().skip(piece.offset as usize).zip(&piece.bytes).for_each(|(to, from)| *to = *from);
    }
    bytes
}

/// Rows that are all zero are left out.
fn array(name: &str, bytes: &[u8], launch: &SavedLaunch) -> String {
    const ROW: usize = 8;
    let word =
        |chunk: &[u8]| format!("{:#x}", chunk.iter().rev().fold(0u32, |word, &byte| word << 8 | u32::from(byte)));
    let mut text = format!("  static unsigned {name}[{}];\n", bytes.len().div_ceil(4).max(1));
    for (index, row) in bytes.chunks(4 * ROW).enumerate().filter(|(_, row)| row.iter().any(|&byte| byte != 0)) {
        let words: Vec<String> = row.chunks(4).map(word).collect();
        _ = writeln!(text, "  put({name} + {}, {{{}}});", ROW * index, words.join(", "));
    }
    text + &relocations(name, bytes, launch)
}

/// Makes each pointer among the bytes point into the program's own memory.
fn relocations(name: &str, bytes: &[u8], launch: &SavedLaunch) -> String {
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
