//! A call in progress: its arguments, taken in order, and the work that it submits.

use std::any::Any;
use std::sync::Arc;

use cuvet_device::LibraryStatus;
use parking_lot::Mutex;

use crate::objects::Object;
use crate::prelude::*;
use crate::repeats::FEWEST_MULTIPLICATIONS;
use crate::status::Library;
use crate::{Caller, Function, Objects, Task};

/// What a call was for, as far as that decides whether its failure is the program's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Other,
    /// It asks what the library can do.
    Probe,
    /// It computes something. `output` is the address of the result, if another call might be tried for it.
    Work {
        output: Option<u64>,
    },
    /// It gives the name or description of this status.
    Print(LibraryStatus),
}

/// A scalar or a short list that is on the host or on the device, as the pointer mode says.
#[derive(Clone)]
pub(crate) struct Value {
    pub(crate) operand: Operand,
    /// For the host: what it held at the call, or what it is to get.
    pub(crate) staged: Option<Arc<Mutex<Vec<u8>>>>,
}

/// Where the host kept a value makes no difference.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        let held = |value: &Self| value.staged.as_ref().map(|bytes| (value.operand.ty, bytes.lock().clone()));
        held(self) == held(other) && (self.staged.is_some() || self.operand == other.operand)
    }
}

impl Value {
    pub(crate) fn on_device(operand: Operand) -> Self {
        Self { operand, staged: None }
    }

    pub(crate) fn constant(value: f64) -> Self {
        let staged = Some(Arc::new(Mutex::new(Type::F64.encode(&[value]))));
        Self { operand: Operand::array("a constant", Type::F64, 0, 1), staged }
    }
}

pub(crate) struct Call<'a> {
    pub(crate) function: &'a Function,
    pub(crate) caller: &'a dyn Caller,
    pub(crate) objects: &'a Objects,
    pub(crate) purpose: Purpose,
    pub(crate) stream: u64,
    /// The pointer mode.
    pub(crate) has_scalars_on_device: bool,
    integers: &'a [u64],
    floats: std::slice::Iter<'a, u64>,
    taken: usize,
    /// How many of those were types or strides, which BLAS does not have.
    pub(crate) extras: usize,
    /// The results that the host waits for.
    results: Vec<Value>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        function: &'a Function,
        caller: &'a dyn Caller,
        objects: &'a Objects,
        integers: &'a [u64],
        floats: &'a [u64],
    ) -> Self {
        Self {
            function,
            caller,
            objects,
            purpose: Purpose::Other,
            stream: 0,
            has_scalars_on_device: false,
            integers,
            floats: floats.iter(),
            taken: 0,
            extras: 0,
            results: Vec::new(),
        }
    }

    /// A pointer, a handle or a `size_t`.
    pub(crate) fn word(&mut self) -> u64 {
        self.taken += 1;
        self.integers[self.taken - 1]
    }

    pub(crate) fn words<const N: usize>(&mut self) -> [u64; N] {
        std::array::from_fn(|_| self.word())
    }

    /// The index of the argument that was taken last.
    pub(crate) fn position(&self) -> usize {
        self.taken.saturating_sub(1)
    }

    /// Goes on with the argument that has this index.
    pub(crate) fn skip_to(&mut self, index: usize) {
        self.taken = index;
    }

    /// An enumeration or an `unsigned`.
    pub(crate) fn code(&mut self) -> u32 {
        self.word() as u32
    }

    pub(crate) fn int(&mut self) -> i64 {
        (self.word() as i32).into()
    }

    pub(crate) fn long(&mut self) -> i64 {
        self.word() as i64
    }

    /// An `int`, or an `int64_t` in the function's 64-bit form.
    pub(crate) fn index(&mut self) -> i64 {
        if self.function.is_wide { self.long() } else { self.int() }
    }

    /// The type of [`Self::index`].
    pub(crate) fn index_type(&self) -> Type {
        if self.function.is_wide { Type::I64 } else { Type::I32 }
    }

    pub(crate) fn float(&mut self, ty: Type) -> f64 {
        ty.decode(&self.floats.next().copied().unwrap_or(0).to_le_bytes())[0]
    }

    /// Refuses the argument that was taken last.
    pub(crate) fn illegal(&self, reason: String) -> Error {
        if self.function.library == Library::Blas {
            crate::blas::complain(self);
        }
        Error::Refused(Status::InvalidValue, reason)
    }

    pub(crate) fn at_least(&mut self, name: &str, least: usize) -> Result<usize> {
        let value = self.index();
        let fitting = usize::try_from(value).ok().filter(|&value| value >= least);
        fitting.ok_or_else(|| self.illegal(format!("{name} is {value}, and must be at least {least}")))
    }

    pub(crate) fn size(&mut self, name: &str) -> Result<usize> {
        self.at_least(name, 0)
    }

    /// An enumeration whose values count from 0.
    pub(crate) fn choice<T: Copy>(&mut self, name: &str, choices: &[T]) -> Result<T> {
        let code = self.int();
        choices.get(code as usize).copied().ok_or_else(|| self.illegal(format!("{name} cannot be {code}")))
    }

    pub(crate) fn transpose(&mut self) -> Result<Transpose> {
        self.choice("the operation", &[Transpose::No, Transpose::Plain, Transpose::Conjugate])
    }

    pub(crate) fn fill(&mut self) -> Result<Fill> {
        self.choice("the fill mode", &[Fill::Lower, Fill::Upper])
    }

    pub(crate) fn is_unit(&mut self) -> Result<bool> {
        self.choice("the diagonal's type", &[false, true])
    }

    pub(crate) fn is_left(&mut self) -> Result<bool> {
        self.choice("the side", &[true, false])
    }

    /// The element type that the function's name gives, if it does.
    pub(crate) fn named_type(&self) -> Option<Type> {
        Some(match self.function.letters() {
            "S" | "s" => Type::F32,
            "D" | "d" => Type::F64,
            "C" | "c" | "Sc" | "Cs" => Type::C32,
            "Z" | "z" | "Dz" | "Zd" => Type::C64,
            "H" | "HSH" | "HSS" => Type::F16,
            "TST" | "TSS" => Type::BF16,
            _ => return None,
        })
    }

    /// The type that the function's name gives, or else that which the next argument does.
    pub(crate) fn data_type(&mut self) -> Result<Type> {
        self.extras += usize::from(self.named_type().is_none());
        self.named_type().map_or_else(|| type_numbered(self.code()), Ok)
    }

    /// A pointer, perhaps its type, and a leading dimension.
    pub(crate) fn matrix(&mut self, name: &'static str, (rows, columns): (usize, usize)) -> Result<Operand> {
        let (pointer, ty) = (self.word(), self.data_type()?);
        Ok(Operand::matrix(name, ty, pointer, rows, columns, self.leading_dimension(name, rows)?))
    }

    pub(crate) fn leading_dimension(&mut self, matrix: &str, rows: usize) -> Result<i64> {
        Ok(self.at_least(&format!("the leading dimension of {matrix}"), rows.max(1))? as i64)
    }

    /// A pointer, perhaps its type, and an increment.
    pub(crate) fn vector(&mut self, name: &'static str, length: usize) -> Result<(Operand, i64)> {
        let (pointer, ty, increment) = (self.word(), self.data_type()?, self.index());
        Ok((Operand::strided(name, ty, pointer, length, increment), increment))
    }

    pub(crate) fn object<T: Object>(&mut self) -> Result<T> {
        self.objects.get(self.word())
    }

    /// Writes the object's handle to `to`.
    pub(crate) fn create(&self, to: u64, object: impl Object) -> Result {
        self.write(to, self.objects.insert(object).to_le_bytes())
    }

    pub(crate) fn destroy<T: Object>(&mut self) -> Result {
        match self.word() {
            0 => Ok(()),
            handle => self.objects.remove::<T>(handle).map(drop),
        }
    }

    pub(crate) fn write(&self, to: u64, bytes: impl AsRef<[u8]>) -> Result {
        require!(to != 0, InvalidValue, "the pointer for the result is null");
        self.caller.write("its result", to, bytes.as_ref())
    }

    /// Writes to the host memory that the next argument points to.
    pub(crate) fn answer(&mut self, bytes: impl AsRef<[u8]>) -> Result {
        let to = self.word();
        self.write(to, bytes)
    }

    /// A list of integers on the host.
    pub(crate) fn list(&self, name: &'static str, ty: Type, pointer: u64, length: usize) -> Result<Vec<i64>> {
        require!(pointer != 0 || length == 0, InvalidValue, "{name} is null");
        let bytes = self.caller.read(name, pointer, length.saturating_mul(ty.bytes()) as u64)?;
        Ok(ty.decode(&bytes).into_iter().map(|value| value as i64).collect())
    }

    /// What the host has at `pointer` is read now.
    pub(crate) fn values(&self, name: &'static str, ty: Type, pointer: u64, length: usize) -> Result<Value> {
        require!(pointer != 0, InvalidValue, "{name} is null");
        let read = || self.caller.read(name, pointer, length.saturating_mul(ty.bytes()) as u64);
        let staged = (!self.has_scalars_on_device).then(read).transpose()?;
        Ok(Value {
            operand: Operand::array(name, ty, pointer, length),
            staged: staged.map(|bytes| Arc::new(bytes.into())),
        })
    }

    pub(crate) fn scalar(&self, name: &'static str, ty: Type, pointer: u64) -> Result<Value> {
        self.values(name, ty, pointer, 1)
    }

    /// A result on the host makes [`Self::submit`] wait. It is written only if the task sets it.
    pub(crate) fn result(&mut self, name: &'static str, ty: Type, pointer: u64, length: usize) -> Result<Value> {
        require!(pointer != 0, InvalidValue, "{name} is null");
        let is_on_host = !self.has_scalars_on_device;
        let value = Value { operand: Operand::array(name, ty, pointer, length), staged: is_on_host.then(Arc::default) };
        self.results.extend(is_on_host.then(|| value.clone()));
        Ok(value)
    }

    pub(crate) fn submit(&mut self, body: impl Fn(&mut Device) -> Done + Send + Sync + 'static) -> Result {
        self.submit_task(Task::new(body))
    }

    /// For a product with no result on the host. A large one is not computed again from the same bytes.
    pub(crate) fn submit_product<D: Any + Send + Sync + PartialEq>(
        &mut self,
        (rows, columns, depth, count): (usize, usize, usize, usize),
        description: D,
        body: fn(&mut Device, &D) -> Done,
    ) -> Result {
        if [columns, depth, count].into_iter().fold(rows, usize::saturating_mul) < FEWEST_MULTIPLICATIONS {
            return self.submit(move |device| body(device, &description));
        }
        let (repeats, description) = (self.objects.repeats.clone(), Arc::new(description));
        self.submit(move |device| repeats.run(device, &description, |device| body(device, &description)))
    }

    fn submit_task(&mut self, task: Task) -> Result {
        if self.results.is_empty() {
            return self.caller.submit(self.stream, task);
        }
        self.caller.run(self.stream, task)?;
        let write = |Value { operand, staged }: &Value| {
            staged.iter().try_for_each(|bytes| self.caller.write(operand.name, operand.pointer, &bytes.lock()))
        };
        self.results.iter().try_for_each(write)
    }

    /// Runs `body` in the stream, waits for it, and gives what it returns.
    pub(crate) fn compute<T: Send + 'static>(
        &self,
        body: impl Fn(&mut Device) -> Done<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let slot = Arc::new(Mutex::new(None));
        let filled = slot.clone();
        self.caller
            .run(self.stream, Task::new(move |device| body(device).map(|value| *filled.lock() = Some(value))))?;
        slot.lock().take().ok_or(Error::Runtime)
    }
}

pub(crate) fn type_numbered(code: u32) -> Result<Type> {
    /// The types up to this number are CUDA's.
    const LAST_TYPE: u32 = 33;
    require!(code <= LAST_TYPE, NotSupported, "there is no data type {code}");
    Type::numbered(code).ok_or_else(|| Error::Unserved(format!("data type {code}")))
}
