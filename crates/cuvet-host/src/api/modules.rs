//! Device code that the program loads or links as it runs. A library is a module, and its kernels are functions.

use cuvet_device::{Code, CudaError, FreeOrder, LoadError};
use cuvet_toolchain::LinkInput;

use super::prelude::*;
use crate::device::{Jit, read_image, read_wrapped};

calls! {
    Context {
        cuModuleLoadData | cuModuleLoadFatBinary => |call: &Call, to: Pointer<u64>, image: u64| {
            load_data(call, to, image, Jit::default())
        },
        cuModuleLoadDataEx =>
            |call: &Call, to: Pointer<u64>, image: u64, count: u32, keys: Pointer<u32>, values: Pointer<u64>| {
                load_data(call, to, image, Jit::read(call, keys, values, count)?)
            },
        cudaLibraryLoadData =>
            |call: &Call, to: Pointer<u64>, image: u64, keys: Pointer<u32>, values: Pointer<u64>, count: u32| {
                load_data(call, to, image, Jit::read(call, keys, values, count)?)
            },
        cuModuleLoad => |call: &Call, to: Pointer<u64>, path: u64| {
            load(call, to, read_file(call, path)?, Jit::default())
        },
        cudaLibraryLoadFromFile =>
            |call: &Call, to: Pointer<u64>, path: u64, keys: Pointer<u32>, values: Pointer<u64>, count: u32| {
                load(call, to, read_file(call, path)?, Jit::read(call, keys, values, count)?)
            },
        cudaLibraryUnload => unload,
        cuLibraryGetModule => |call: &Call, to: Pointer<u64>, library: u64| {
            kernels(call, library).and_then(|_| call.write(to, library))
        },
        cudaLibraryGetKernel => kernel,
        cudaLibraryGetKernelCount => |call: &Call, to: Pointer<u32>, library: u64| {
            call.write(to, kernels(call, library)?.len() as u32)
        },
        cudaLibraryEnumerateKernels => |call: &Call, to: Pointer<u64>, room: u32, library: u64| {
            let handles = kernels(call, library)?.into_iter().map(|kernel| kernel.1);
            call.write_list(to, &handles.take(room as usize).collect::<Vec<_>>())
        },
        cudaLibraryGetGlobal | cudaLibraryGetManaged => variable,

        cuLinkCreate => |call: &Call, count: u32, keys: Pointer<u32>, values: Pointer<u64>, to: Pointer<u64>| {
            let jit = Jit::read(call, keys, values, count)?;
            call.write(to, call.state().links.insert(jit))
        },
        cuLinkAddData => |call: &Call, link: u64, kind: u32, data: Pointer<u8>, size: u64| {
            add(call, link, kind, call.read_bytes(data, size)?)
        },
        cuLinkAddFile => |call: &Call, link: u64, kind: u32, path: u64| add(call, link, kind, read_file(call, path)?),
        cuLinkComplete => complete,
        cuLinkDestroy => |call: &Call, link: u64| Ok(call.state().links.remove(link).map(drop)?),
    }
}

impl Jit {
    fn read(call: &Call, keys: Pointer<u32>, values: Pointer<u64>, count: u32) -> Result<Self> {
        let options: Vec<_> =
            call.read_list(keys, count.into())?.into_iter().zip(call.read_list(values, count.into())?).collect();
        let value = |wanted: u32| options.iter().find(|option| option.0 == wanted).map(|option| option.1);
        let log =
            |buffer| value(buffer).zip(value(buffer + 1)).map(|(address, room)| (address, u64::from(room as u32)));
        if let Some((info, room @ 1..)) = log(3) {
            call.write_text(Pointer::new(info), room, "")?;
        }
        let flags = options.iter().filter_map(|&(key, value)| match (key, value as u32) {
            (0, registers @ 1..) => Some(format!("-maxrregcount={registers}")),
            (7, level) => Some(format!("-O{}", level.min(3))),
            (11, 1..) => Some("-g".into()),
            (13, 1..) => Some("-lineinfo".into()),
            _ => None,
        });
        Ok(Self { inputs: Vec::new(), flags: flags.collect(), error_log: log(5).filter(|log| log.1 > 0) })
    }

    fn build(&self, call: &Call) -> Result<Code> {
        let options = &call.process.session.options;
        let built = match (&self.inputs[..], &options.link) {
            (_, Some(link)) => link(&self.inputs, &self.flags),
            ([LinkInput::Ptx(ptx)], None) if self.flags.is_empty() => (options.assemble)(ptx),
            (_, None) => return Err(Failure::Unsupported("linking, or options for the assembler".into())),
        };
        if let Some((log, room)) = self.error_log {
            call.write_text(Pointer::new(log), room, built.as_ref().err().map_or("", String::as_str))?;
        }
        let texts = |input: &LinkInput| match input {
            LinkInput::Ptx(text) => Some(vec![text.clone()]),
            LinkInput::File { bytes, .. } if crate::origins::is_device_runtime(bytes) => Some(Vec::new()),
            LinkInput::File { bytes, .. } => Some(options.libraries.ptx_behind(bytes)).filter(|all| !all.is_empty()),
        };
        let ptx = self.inputs.iter().map(texts).collect::<Option<Vec<_>>>().unwrap_or_default().concat();
        Ok(Code { cubin: built.map_err(LoadError::Assembly)?, ptx, assembled_at_load: true, ..Code::default() })
    }
}

fn read_file(call: &Call, path: u64) -> Result<Vec<u8>> {
    let path = call.process.link.read_text(call.channel, path)?;
    let bytes = std::fs::read(call.process.link.working_directory().join(&path));
    Ok(bytes.map_err(|error| CudaError::FILE_NOT_FOUND.because(format!("cannot read {path}: {error}")))?)
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}

fn load_data(call: &Call, to: Pointer<u64>, image: u64, jit: Jit) -> Result {
    require!(image != 0, INVALID_VALUE, "the image is null");
    match read_wrapped(call.process, call.channel, image)? {
        Some(code) => adopt(call, to, code),
        None => load(call, to, read_image(call.process, call.channel, image)?, jit),
    }
}

fn load(call: &Call, to: Pointer<u64>, image: Vec<u8>, jit: Jit) -> Result {
    let options = &call.process.session.options;
    let code = if cuvet_sass::Fatbin::has_magic(&image) {
        let fatbin = cuvet_sass::Fatbin::parse(&image).map_err(LoadError::from)?;
        Code::choose(&fatbin, &[], options.gpu.sm, &*options.assemble)?
    } else if image.starts_with(b"\x7fELF") {
        let sm = cuvet_sass::Cubin::parse(&image).map_err(LoadError::from)?.sm();
        if sm / 10 != options.gpu.sm / 10 || sm > options.gpu.sm {
            return Err(LoadError::NoImage { sm: options.gpu.sm, held: vec![format!("sm_{sm}")] }.into());
        }
        let linked = call.state().linked.iter().rfind(|code| code.cubin.starts_with(&image)).cloned();
        linked.unwrap_or_else(|| Code { ptx: options.libraries.ptx_behind(&image), cubin: image, ..Code::default() })
    } else {
        let ptx = text_of(&image);
        require!(ptx.contains(".version"), INVALID_IMAGE, "the image is neither a fatbin, a cubin nor PTX");
        Jit { inputs: vec![LinkInput::Ptx(ptx)], ..jit }.build(call)?
    };
    adopt(call, to, code)
}

fn adopt(call: &Call, to: Pointer<u64>, code: Code) -> Result {
    // Only the driver's modules need a context.
    let context = call.current_context().filter(|_| call.export.needs_current_context);
    let library = call.process.registry.lock().add_code(call.process, call.channel, code, context)?;
    call.write(to, library)
}

fn unload(call: &Call, library: u64) -> Result {
    call.forbid_in_capture()?;
    call.wait_for_device()?;
    remove(call, library)
}

/// For a device that is idle.
pub(super) fn remove(call: &Call, library: u64) -> Result {
    let variables = call.process.registry.lock().remove_binary(library)?;
    let state = &mut *call.state();
    for address in variables {
        state.blocks.note_freed(address);
        call.release_memory(state, address, FreeOrder::AfterAll);
    }
    Ok(())
}

/// Each kernel's name and handle.
fn kernels(call: &Call, library: u64) -> Result<Vec<(String, u64)>> {
    call.process.registry.lock().kernels_of(call.process, call.channel, library)
}

fn kernel(call: &Call, to: Pointer<u64>, library: u64, name: u64) -> Result {
    let name = call.process.link.read_text(call.channel, name)?;
    match kernels(call, library)?.into_iter().find(|kernel| kernel.0 == name) {
        Some((_, handle)) => call.write(to, handle),
        None => refuse!(SYMBOL_NOT_FOUND, "the module has no kernel {name}"),
    }
}

fn variable(call: &Call, address: Pointer<u64>, size: Pointer<u64>, library: u64, name: u64) -> Result {
    let name = call.process.link.read_text(call.channel, name)?;
    let module = call.process.registry.lock().module(call.process, call.channel, library)?;
    let Some((start, variable)) = module.variable_address(&name).zip(module.cubin().variable(&name)) else {
        refuse!(SYMBOL_NOT_FOUND, "the module has no variable {name}")
    };
    call.write_unless_null(address, start)?;
    call.write_unless_null(size, variable.size)
}

fn add(call: &Call, link: u64, kind: u32, bytes: Vec<u8>) -> Result {
    let input = match kind {
        1 => LinkInput::Ptx(text_of(&bytes)),
        0 | 2..=4 => LinkInput::File { extension: ["cubin", "", "fatbin", "o", "a"][kind as usize], bytes },
        5 => return Err(LoadError::LinkTimeCode.into()),
        _ => refuse!(INVALID_VALUE, "there is no input type {kind}"),
    };
    call.state().links.get_mut(link)?.inputs.push(input);
    Ok(())
}

fn complete(call: &Call, link: u64, cubin: Pointer<u64>, size: Pointer<usize>) -> Result {
    let jit = call.state().links.get(link)?.clone();
    let code = jit.build(call)?;
    call.write(cubin, call.lend(&code.cubin)?)?;
    call.write_unless_null(size, code.cubin.len())?;
    call.state().linked.push(code);
    Ok(())
}
