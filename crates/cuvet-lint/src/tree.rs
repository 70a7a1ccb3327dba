//! The small tree that a file is lowered to. Templates are instantiated and macros expanded.

use std::rc::Rc;

use crate::source::{Sources, Span};
use crate::types::Type;

pub(crate) type FunctionId = usize;
pub(crate) type VariableId = usize;

/// The functions that tell whether a launch was refused.
pub(crate) const LAST_ERROR: [&str; 2] = ["cudaGetLastError", "cudaPeekAtLastError"];

#[derive(Debug)]
pub(crate) struct Unit {
    pub(crate) sources: Sources,
    pub(crate) functions: Vec<Function>,
    pub(crate) variables: Vec<Variable>,
    /// Code that is nested too deeply to follow.
    pub(crate) cut_short: Option<Span>,
    /// Why the text of one of the user's files is missing, without which no finding has a line.
    pub(crate) unreadable: Option<String>,
}

impl Unit {
    /// The function whose definition holds this code. A lambda counts as a part of the function around it.
    pub(crate) fn function_at(&self, span: Span) -> Option<&Function> {
        let holds = |extent: Span| extent.file == span.file && (extent.start..=extent.end).contains(&span.start);
        self.functions.iter().filter(|function| holds(function.extent)).min_by_key(|function| function.extent.start)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Function {
    pub(crate) name: String,
    /// The class of a method.
    pub(crate) owner: String,
    /// The namespaces around it, as `a::b`.
    pub(crate) namespace: String,
    pub(crate) linkage_name: Option<String>,
    /// Its name.
    pub(crate) span: Span,
    /// Its whole definition.
    pub(crate) extent: Span,
    pub(crate) is_kernel: bool,
    /// It is marked `__device__`, with or without `__host__`.
    pub(crate) is_for_device: bool,
    /// It cannot run on the host.
    pub(crate) is_device_only: bool,
    pub(crate) is_toolchains: bool,
    pub(crate) is_const_method: bool,
    /// A part of it runs on the device through OpenACC or OpenMP.
    pub(crate) offloads: bool,
    pub(crate) never_returns: bool,
    /// A template or a lambda that nothing in the file instantiates or calls.
    pub(crate) is_pattern: bool,
    /// A template, or an instance of one.
    pub(crate) is_generic: bool,
    pub(crate) is_called: bool,
    pub(crate) most_threads: Option<i128>,
    pub(crate) parameter_types: Vec<Rc<Type>>,
    pub(crate) result: Rc<Type>,
    pub(crate) parameters: Vec<VariableId>,
    pub(crate) body: Option<Stmt>,
}

impl Function {
    pub(crate) fn is_lambda(&self) -> bool {
        self.name.is_empty() || self.owner.contains("lambda at")
    }

    pub(crate) fn fetches_last_error(&self) -> bool {
        LAST_ERROR.contains(&self.name.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Local,
    Static,
    Shared,
    Device,
    Constant,
    Managed,
}

#[derive(Debug)]
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) ty: Rc<Type>,
    pub(crate) storage: Storage,
    /// Its name.
    pub(crate) span: Span,
    /// Its whole declaration.
    pub(crate) extent: Span,
    /// Of a constant with static storage.
    pub(crate) value: Option<Expr>,
    /// Of a kernel's parameter: why a copy of its bytes is no copy of the object.
    pub(crate) copy_hazard: Option<CopyHazard>,
    /// Its destructor fetches the last error.
    pub(crate) checks_on_exit: bool,
    pub(crate) may_be_unused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CopyHazard {
    VirtualFunctions,
    OwnsMemory,
}

#[derive(Debug)]
pub(crate) enum Stmt {
    Block(Vec<Stmt>),
    Expr(Expr),
    Declare(VariableId, Option<Expr>),
    If {
        condition: Expr,
        then: Box<Stmt>,
        otherwise: Option<Box<Stmt>>,
    },
    Loop(Box<Loop>),
    Switch(Expr, Vec<Stmt>),
    /// A label in a switch, with no value for `default`.
    Case(Option<Expr>),
    Return(Option<Expr>),
    Break,
    Continue,
    Goto(String),
    Label(String),
    Assembly(Box<Assembly>),
}

#[derive(Debug)]
pub(crate) struct Loop {
    pub(crate) condition: Option<Expr>,
    pub(crate) tests_first: bool,
    pub(crate) body: Stmt,
    pub(crate) step: Option<Expr>,
}

#[derive(Debug)]
pub(crate) struct Assembly {
    /// As LLVM has it, with `$0` for `%0` and `%` for `%%`.
    pub(crate) template: String,
    pub(crate) outputs: Vec<(String, Expr)>,
    pub(crate) inputs: Vec<(String, Expr)>,
    pub(crate) clobbers_memory: bool,
    pub(crate) is_volatile: bool,
    pub(crate) span: Span,
}

#[derive(Debug)]
pub(crate) struct Expr {
    pub(crate) kind: ExprKind,
    pub(crate) ty: Rc<Type>,
    pub(crate) span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Builtin {
    ThreadIdx,
    BlockIdx,
    BlockDim,
    GridDim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    And,
    Or,
    Min,
    Max,
}

impl Operator {
    pub(crate) fn spelled(spelling: &str) -> Option<Self> {
        use Operator::*;
        let arithmetic = [("+", Add), ("-", Subtract), ("*", Multiply), ("/", Divide), ("%", Remainder)];
        let bitwise = [("<<", ShiftLeft), (">>", ShiftRight), ("&", BitAnd), ("|", BitOr), ("^", BitXor)];
        let ordering = [("<", Less), ("<=", LessOrEqual), (">", Greater), (">=", GreaterOrEqual)];
        let logical = [("==", Equal), ("!=", NotEqual), ("&&", And), ("||", Or)];
        let mut all = arithmetic.into_iter().chain(bitwise).chain(ordering).chain(logical);
        all.find(|(text, _)| *text == spelling).map(|(_, operator)| operator)
    }
}

#[derive(Debug)]
pub(crate) enum ExprKind {
    Integer(i128),
    /// The value of a global or static constant, with the variable.
    Named(i128, Box<Expr>),
    FloatLiteral,
    SizeOf(Option<i128>),
    StringLiteral,
    /// An argument that the caller left out, with its value if that is an integer.
    Defaulted(Option<i128>),
    Variable(VariableId),
    Function(FunctionId),
    Builtin(Builtin),
    This,
    /// A field at a byte offset. The base is an object, never a pointer.
    Member(Box<Expr>, i64),
    Dereference(Box<Expr>),
    /// Any element of the range of a `for` loop.
    Element(Box<Expr>),
    AddressOf(Box<Expr>),
    Not(Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Assign {
        target: Box<Expr>,
        operator: Option<Operator>,
        value: Box<Expr>,
        yields_old_value: bool,
    },
    Conditional(Box<[Expr; 3]>),
    /// The statements, then the value.
    Sequence(Vec<Stmt>, Box<Expr>),
    Cast {
        operand: Box<Expr>,
        is_implicit: bool,
    },
    Call(Box<Call>),
    /// Values at byte offsets.
    Aggregate(Vec<(i64, Expr)>),
    /// A lambda, with the variables that it uses.
    Closure {
        used: Vec<VariableId>,
        holds_this: bool,
    },
    New {
        count: Option<Box<Expr>>,
    },
    Delete(Box<Expr>),
    Throw,
    /// Anything else, with its operands.
    Opaque(Vec<Expr>),
}

#[derive(Debug)]
pub(crate) struct Call {
    /// `None` if it is only known at run time.
    pub(crate) callee: Option<FunctionId>,
    /// The object of a method.
    pub(crate) object: Option<Expr>,
    pub(crate) arguments: Vec<Expr>,
    pub(crate) constructs: bool,
    /// What stands between `<<<` and `>>>`: the grid, the block, the shared bytes and the stream.
    pub(crate) configuration: Option<[Expr; 4]>,
}
