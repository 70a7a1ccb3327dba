//! The functions of the device runtime, as `cuda_device_runtime_api.h` declares them. Their own code is never run:
//! at both levels a call becomes a [`SystemCall`], between plain loads and stores of what its pointers lead to.

use smallvec::SmallVec;

use crate::{Access, Builder, GridCall, Op, Space, Src, SystemCall};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeCall {
    GetParameterBuffer,
    GetParameterBufferV2,
    LaunchDevice(NullStream),
    LaunchDeviceV2(NullStream),
    Memcpy(NullStream),
    Memcpy2D(NullStream),
    Memcpy3D(NullStream),
    Memset(NullStream),
    Memset2D(NullStream),
    Memset3D(NullStream),
    StreamCreate,
    StreamDestroy,
    StreamWaitEvent(NullStream),
    EventCreate,
    EventRecord(NullStream),
    EventDestroy,
    Malloc,
    Free,
    GetLastError,
    PeekAtLastError,
    GetErrorString,
    GetErrorName,
    GetDevice,
    GetDeviceCount,
    RuntimeGetVersion,
    DeviceGetAttribute,
    DeviceGetLimit,
    DeviceGetCacheConfig,
    DeviceGetSharedMemConfig,
    FuncGetAttributes,
    Occupancy,
    /// A conditional handle is the address of its value, so the call itself has no effect beyond a store.
    GraphSetConditional,
}

/// Whose stream a null handle stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NullStream {
    Block,
    Thread,
}

/// The size and the alignment of a parameter, in words.
#[derive(Clone, Copy, Debug)]
pub struct ParameterShape {
    pub words: usize,
    pub align: usize,
}

const INT: ParameterShape = ParameterShape { words: 1, align: 1 };
const LONG: ParameterShape = ParameterShape { words: 2, align: 2 };
const DIM3: ParameterShape = ParameterShape { words: 3, align: 1 };
const EXTENT: ParameterShape = ParameterShape { words: 6, align: 2 };
const PITCHED_POINTER: ParameterShape = ParameterShape { words: 8, align: 2 };

/// The offsets in a `cudaMemcpy3DParms` of the source's position, address, pitch and height, of the same for the
/// destination, and of the extent. Each has 8 bytes.
const COPY_3D_FIELDS: [i32; 15] = [8, 16, 24, 32, 40, 56, 72, 80, 88, 96, 104, 120, 128, 136, 144];
const COPY_3D_KIND: i32 = 152;

/// Whether a function of this name is part of the device runtime, whether or not cuvet serves it.
pub fn is_device_runtime(symbol: &str) -> bool {
    let families = ["__cudaCDP2", "cudaCG", "cudaGraphKernelNode", "__cudaDeviceSynchronize"];
    families.iter().any(|family| symbol.starts_with(family))
        || ["cudaDeviceSynchronize", "cudaGraphLaunch"].contains(&symbol)
        || RuntimeCall::named(symbol).is_some()
        || GridCall::named(symbol).is_some()
}

impl RuntimeCall {
    pub fn named(symbol: &str) -> Option<Self> {
        let name = symbol.strip_prefix("__cudaCDP2").or(symbol.strip_prefix("cuda"))?;
        let (name, null) = name.strip_suffix("_ptsz").map_or((name, NullStream::Block), |n| (n, NullStream::Thread));
        Some(match name {
            "GetParameterBuffer" => Self::GetParameterBuffer,
            "GetParameterBufferV2" => Self::GetParameterBufferV2,
            "LaunchDevice" => Self::LaunchDevice(null),
            "LaunchDeviceV2" => Self::LaunchDeviceV2(null),
            "MemcpyAsync" => Self::Memcpy(null),
            "Memcpy2DAsync" => Self::Memcpy2D(null),
            "Memcpy3DAsync" => Self::Memcpy3D(null),
            "MemsetAsync" => Self::Memset(null),
            "Memset2DAsync" => Self::Memset2D(null),
            "Memset3DAsync" => Self::Memset3D(null),
            "StreamCreateWithFlags" => Self::StreamCreate,
            "StreamDestroy" => Self::StreamDestroy,
            "StreamWaitEvent" => Self::StreamWaitEvent(null),
            "EventCreateWithFlags" => Self::EventCreate,
            "EventRecord" | "EventRecordWithFlags" => Self::EventRecord(null),
            "EventDestroy" => Self::EventDestroy,
            "Malloc" => Self::Malloc,
            "Free" => Self::Free,
            "GetLastError" => Self::GetLastError,
            "PeekAtLastError" => Self::PeekAtLastError,
            "GetErrorString" => Self::GetErrorString,
            "GetErrorName" => Self::GetErrorName,
            "GetDevice" => Self::GetDevice,
            "GetDeviceCount" => Self::GetDeviceCount,
            "RuntimeGetVersion" => Self::RuntimeGetVersion,
            "DeviceGetAttribute" => Self::DeviceGetAttribute,
            "DeviceGetLimit" => Self::DeviceGetLimit,
            "DeviceGetCacheConfig" => Self::DeviceGetCacheConfig,
            "DeviceGetSharedMemConfig" => Self::DeviceGetSharedMemConfig,
            "FuncGetAttributes" => Self::FuncGetAttributes,
            "OccupancyMaxActiveBlocksPerMultiprocessor" | "OccupancyMaxActiveBlocksPerMultiprocessorWithFlags" => {
                Self::Occupancy
            }
            "GraphSetConditional" => Self::GraphSetConditional,
            _ => return None,
        })
    }

    /// Flags at the end that change no answer are left out.
    pub fn parameters(self) -> &'static [ParameterShape] {
        use RuntimeCall::*;
        match self {
            GetLastError | PeekAtLastError => &[],
            GetErrorString | GetErrorName => &[INT],
            StreamDestroy | EventDestroy | Free | GetDevice | GetDeviceCount | RuntimeGetVersion => &[LONG],
            DeviceGetCacheConfig | DeviceGetSharedMemConfig => &[LONG],
            StreamCreate | EventCreate | DeviceGetLimit | GraphSetConditional => &[LONG, INT],
            GetParameterBuffer | LaunchDeviceV2(_) | Memcpy3D(_) | EventRecord(_) | Malloc | FuncGetAttributes => {
                &[LONG, LONG]
            }
            GetParameterBufferV2 => &[LONG, DIM3, DIM3, INT],
            LaunchDevice(_) => &[LONG, LONG, DIM3, DIM3, INT, LONG],
            Memcpy(_) => &[LONG, LONG, LONG, INT, LONG],
            Memcpy2D(_) => &[LONG, LONG, LONG, LONG, LONG, LONG, INT, LONG],
            Memset(_) => &[LONG, INT, LONG, LONG],
            Memset2D(_) => &[LONG, LONG, INT, LONG, LONG, LONG],
            Memset3D(_) => &[PITCHED_POINTER, INT, EXTENT, LONG],
            StreamWaitEvent(_) => &[LONG, LONG, INT],
            DeviceGetAttribute => &[LONG, INT, INT],
            Occupancy => &[LONG, LONG, INT, LONG],
        }
    }

    pub fn parameter_words(self) -> usize {
        self.parameters().iter().map(|parameter| parameter.words).sum()
    }

    pub fn result_words(self) -> usize {
        match self {
            Self::GraphSetConditional => 0,
            Self::GetParameterBuffer | Self::GetParameterBufferV2 | Self::GetErrorString | Self::GetErrorName => 2,
            _ => 1,
        }
    }

    /// How many words it answers with through its first parameter.
    pub fn answer_words(self) -> usize {
        use RuntimeCall::*;
        match self {
            GetDevice | GetDeviceCount | RuntimeGetVersion | DeviceGetAttribute | Occupancy => 1,
            DeviceGetCacheConfig | DeviceGetSharedMemConfig => 1,
            StreamCreate | EventCreate | Malloc | DeviceGetLimit => 2,
            FuncGetAttributes => 10,
            _ => 0,
        }
    }

    /// Whether it gives a stream a kernel, a copy or a memset.
    pub fn issues_work(self) -> bool {
        use RuntimeCall::*;
        matches!(self, LaunchDevice(_) | LaunchDeviceV2(_))
            || matches!(self, Memcpy(_) | Memcpy2D(_) | Memcpy3D(_) | Memset(_) | Memset2D(_) | Memset3D(_))
    }

    /// That of its system call. The result is followed by whether there is an answer, and then by the answer.
    pub(crate) fn arity(self) -> (usize, usize) {
        let reads = match self {
            Self::Memcpy3D(_) => 2 * COPY_3D_FIELDS.len() + 3,
            _ => self.parameter_words(),
        };
        (reads, self.result_words() + usize::from(self.answer_words() > 0) + self.answer_words())
    }
}

impl Builder {
    /// Emits a call with the words of its [parameters](RuntimeCall::parameters), and gives its result.
    pub fn runtime_call(&mut self, call: RuntimeCall, arguments: &[Src]) -> SmallVec<[Src; 4]> {
        let at = |bytes: u8, offset: i32| Access::new(Space::Generic, bytes, offset);
        if call == RuntimeCall::Free {
            // It is the heap's own `free`, after which the engine knows that the memory is gone.
            self.effect(Op::System(SystemCall::Free), arguments);
            return SmallVec::from_elem(Src::ZERO, 1);
        }
        let mut sources = arguments.to_vec();
        if let RuntimeCall::Memcpy3D(_) = call {
            let fields = COPY_3D_FIELDS.map(|offset| at(8, offset)).into_iter().chain([at(4, COPY_3D_KIND)]);
            let words = fields.flat_map(|field| self.results(Op::Load(field), field.data_words(), &arguments[..2]));
            sources = words.chain(arguments[2..].iter().copied()).collect();
        }
        let results = self.results(Op::System(SystemCall::Runtime(call)), call.arity().1, &sources[..]);
        let (result, rest) = results.split_at(call.result_words());
        if let [is_answered, answer @ ..] = rest {
            self.only_where(*is_answered, |ir| {
                for (words, offset) in answer.chunks(2).zip((0..).step_by(8)) {
                    ir.effect(Op::Store(at(4 * words.len() as u8, offset)), (&arguments[..2], words));
                }
            });
        }
        if call == RuntimeCall::GraphSetConditional {
            self.effect(Op::Store(Access::new(Space::Global, 4, 0)), arguments);
        }
        result.into()
    }
}
