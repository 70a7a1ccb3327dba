//! What the rules need to know of a C++ type.

use std::rc::Rc;

/// The enumerations in which CUDA and its libraries return success or failure.
const STATUS_TYPES: &[&str] = &[
    "cudaError",
    "cudaError_enum",
    "cublasStatus_t",
    "cudnnStatus_t",
    "cufftResult_t",
    "curandStatus",
    "cusolverStatus_t",
    "cusparseStatus_t",
    "cutensorStatus_t",
    "ncclResult_t",
    "nvjpegStatus_t",
    "nvmlReturn_enum",
    "nvrtcResult",
];

#[derive(Debug, Default)]
pub(crate) struct Type {
    pub(crate) shape: Shape,
    pub(crate) size: Option<i64>,
    pub(crate) is_const: bool,
    pub(crate) is_volatile: bool,
    /// What a container or a `unique_ptr` holds.
    pub(crate) held: Option<Rc<Type>>,
    /// Of a map.
    pub(crate) key: Option<Rc<Type>>,
    /// Of a class or an enumeration, without scope or template arguments. Otherwise as spelled, if it is a number.
    pub(crate) name: String,
}

#[derive(Debug, Default)]
pub(crate) enum Shape {
    Void,
    Bool,
    Integer {
        is_signed: bool,
    },
    Float,
    Pointer(Rc<Type>),
    Reference(Rc<Type>),
    Array(Rc<Type>),
    Record,
    /// Such as a type that depends on a template parameter.
    #[default]
    Other,
}

impl Type {
    pub(crate) fn is_reference(&self) -> bool {
        matches!(self.shape, Shape::Reference(_))
    }

    pub(crate) fn is_pointer(&self) -> bool {
        matches!(self.shape, Shape::Pointer(_))
    }

    pub(crate) fn is_array(&self) -> bool {
        matches!(self.shape, Shape::Array(_))
    }

    pub(crate) fn is_record(&self) -> bool {
        matches!(self.shape, Shape::Record)
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self.shape, Shape::Float)
    }

    pub(crate) fn is_status(&self) -> bool {
        STATUS_TYPES.contains(&self.name.as_str())
    }

    /// Numbers have no allocator of their own.
    pub(crate) fn holds_numbers(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.innermost().is_float() || held.innermost().integer().is_some())
    }

    /// Whether a conversion to `other` changes nothing.
    pub(crate) fn is_same(&self, other: &Type) -> bool {
        match (&self.shape, &other.shape) {
            (Shape::Pointer(one), Shape::Pointer(other)) => one.is_volatile == other.is_volatile && one.is_same(other),
            (Shape::Pointer(_), Shape::Array(_)) => true,
            (this, that) => {
                std::mem::discriminant(this) == std::mem::discriminant(that)
                    && (self.size, &self.name) == (other.size, &other.name)
            }
        }
    }

    /// Of a container on the host that may hold pointers: the size of an entry, and the offset of the value in one.
    pub(crate) fn pointer_layout(&self) -> Option<(i64, i64)> {
        let held = self.held.as_ref().filter(|held| held.is_pointer() || held.is_record())?;
        let key = self.key.as_ref().map_or(Some(0), |key| Some((key.size? + 7) / 8 * 8))?;
        (!matches!(self.name.as_str(), "unique_ptr" | "device_vector")).then_some((key + held.size?, key))
    }

    pub(crate) fn is_wide_integer(&self) -> bool {
        self.integer().is_some_and(|(bits, _)| bits == 64)
    }

    pub(crate) fn is_closure(&self) -> bool {
        self.name.contains("lambda at")
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(&self.shape, Shape::Pointer(target) if target.name == "CUstream_st")
    }

    /// The width in bits, and whether it is signed.
    pub(crate) fn integer(&self) -> Option<(u32, bool)> {
        match self.shape {
            Shape::Integer { is_signed } => Some((self.size? as u32 * 8, is_signed)),
            _ => None,
        }
    }

    /// What a pointer, a reference or an array leads to.
    pub(crate) fn target(&self) -> Option<&Rc<Type>> {
        match &self.shape {
            Shape::Pointer(target) | Shape::Reference(target) | Shape::Array(target) => Some(target),
            _ => None,
        }
    }

    /// The element of an array of any rank; any other type itself.
    pub(crate) fn innermost(&self) -> &Type {
        match &self.shape {
            Shape::Array(element) => element.innermost(),
            _ => self,
        }
    }
}
