//! Nodes and types of a parsed file.

use std::marker::PhantomData;
use std::ptr;

use clang_sys::*;

use super::{File, ParsedUnit, call, collect_child, collect_member, text};

#[derive(Clone, Copy)]
pub(crate) struct Cursor<'u>(CXCursor, PhantomData<&'u ParsedUnit>);

/// Always canonical.
#[derive(Clone, Copy)]
pub(crate) struct ClangType<'u>(CXType, PhantomData<&'u ParsedUnit>);

/// A file and a byte offset.
pub(crate) type Position = (File, u32);

/// An assembly statement. An operand is a constraint and an expression.
pub(crate) struct AssemblyParts<'u> {
    pub(crate) template: String,
    pub(crate) outputs: Vec<(String, Cursor<'u>)>,
    pub(crate) inputs: Vec<(String, Cursor<'u>)>,
    pub(crate) clobbers: Vec<String>,
}

macro_rules! questions {
    ($($method:ident = $function:ident;)*) => {
        $(pub(crate) fn $method(self) -> bool { call!($function(self.0)) > 0 })*
    };
}

macro_rules! links {
    ($($method:ident = $function:ident;)*) => {
        $(pub(crate) fn $method(self) -> Option<Cursor<'u>> { Cursor::valid(call!($function(self.0))) })*
    };
}

fn position(at: CXSourceLocation, as_spelled: bool) -> Option<Position> {
    let (mut file, mut offset, none) = (ptr::null_mut(), 0, ptr::null_mut());
    match as_spelled {
        true => call!(clang_getSpellingLocation(at, &mut file, none, none, &mut offset)),
        false => call!(clang_getFileLocation(at, &mut file, none, none, &mut offset)),
    }
    (!file.is_null()).then_some((File(file), offset))
}

impl<'u> Cursor<'u> {
    pub(super) fn new(cursor: CXCursor) -> Self {
        Self(cursor, PhantomData)
    }

    fn valid(cursor: CXCursor) -> Option<Self> {
        (!(CXCursor_InvalidFile..=CXCursor_InvalidCode).contains(&cursor.kind)).then(|| Self::new(cursor))
    }

    questions! {
        is_static_method = clang_CXXMethod_isStatic;
        is_const_method = clang_CXXMethod_isConst;
        is_virtual = clang_CXXMethod_isVirtual;
        is_defaulted = clang_CXXMethod_isDefaulted;
        is_copy_constructor = clang_CXXConstructor_isCopyConstructor;
        is_move_constructor = clang_CXXConstructor_isMoveConstructor;
        is_bit_field = clang_Cursor_isBitField;
        is_dynamic_call = clang_Cursor_isDynamicCall;
        has_global_storage = clang_Cursor_hasVarDeclGlobalStorage;
        is_volatile_assembly = clang_Cursor_isGCCAssemblyVolatile;
    }

    links! {
        referenced = clang_getCursorReferenced;
        definition = clang_getCursorDefinition;
        parent = clang_getCursorSemanticParent;
        template = clang_getSpecializedCursorTemplate;
        initializer = clang_Cursor_getVarDeclInitializer;
    }

    pub(crate) fn kind(self) -> CXCursorKind {
        self.0.kind
    }

    pub(crate) fn is_expression(self) -> bool {
        (CXCursor_UnexposedExpr..CXCursor_UnexposedStmt).contains(&self.kind())
            || self.kind() == CXCursor_BuiltinBitCastExpr
    }

    pub(crate) fn is_statement(self) -> bool {
        (CXCursor_UnexposedStmt..CXCursor_TranslationUnit).contains(&self.kind()) && !self.is_expression()
    }

    /// The same for every declaration of one entity.
    pub(crate) fn identity(self) -> usize {
        call!(clang_getCanonicalCursor(self.0)).data[0] as usize
    }

    pub(crate) fn is_same_expression(self, other: Self) -> bool {
        self.0.data[1] == other.0.data[1]
    }

    pub(crate) fn name(self) -> String {
        text(call!(clang_getCursorSpelling(self.0)))
    }

    /// A name that is the same in every file, for a declaration that other files can use.
    pub(crate) fn linkage_name(self) -> Option<String> {
        let is_external = call!(clang_getCursorLinkage(self.0)) == CXLinkage_External;
        is_external.then(|| text(call!(clang_getCursorUSR(self.0))))
    }

    pub(crate) fn ty(self) -> ClangType<'u> {
        ClangType::new(call!(clang_getCursorType(self.0)))
    }

    pub(crate) fn result_type(self) -> ClangType<'u> {
        ClangType::new(call!(clang_getCursorResultType(self.0)))
    }

    pub(crate) fn enum_integer_type(self) -> ClangType<'u> {
        ClangType::new(call!(clang_getEnumDeclIntegerType(self.0)))
    }

    pub(crate) fn children(self) -> Vec<Self> {
        let mut list: Vec<CXCursor> = Vec::new();
        call!(clang_visitChildren(self.0, collect_child, (&raw mut list).cast()));
        list.into_iter().map(Self::new).collect()
    }

    pub(crate) fn operands(self) -> Vec<Self> {
        self.children().into_iter().filter(|child| child.is_expression()).collect()
    }

    pub(crate) fn arguments(self) -> Vec<Self> {
        let count = call!(clang_Cursor_getNumArguments(self.0)).max(0) as u32;
        (0..count).filter_map(|index| Self::valid(call!(clang_Cursor_getArgument(self.0, index)))).collect()
    }

    pub(crate) fn first_overload(self) -> Option<Self> {
        Self::valid(call!(clang_getOverloadedDecl(self.0, 0)))
    }

    pub(crate) fn field_offset(self) -> Option<i64> {
        Some(call!(clang_Cursor_getOffsetOfField(self.0))).filter(|bits| *bits >= 0).map(|bits| bits / 8)
    }

    pub(crate) fn binary_operator(self) -> String {
        let kind = call!(clang_getCursorBinaryOperatorKind(self.0));
        text(call!(clang_getBinaryOperatorKindSpelling(kind)))
    }

    pub(crate) fn unary_operator(self) -> CXUnaryOperatorKind {
        call!(clang_getCursorUnaryOperatorKind(self.0))
    }

    /// The value of an integer constant expression.
    pub(crate) fn evaluate(self) -> Option<i128> {
        let result = Some(call!(clang_Cursor_Evaluate(self.0))).filter(|result| !result.is_null())?;
        let value = (call!(clang_EvalResult_getKind(result)) == CXEval_Int).then(|| {
            match call!(clang_EvalResult_isUnsignedInt(result)) {
                0 => call!(clang_EvalResult_getAsLongLong(result)).into(),
                _ => call!(clang_EvalResult_getAsUnsigned(result)).into(),
            }
        });
        call!(clang_EvalResult_dispose(result));
        value
    }

    pub(crate) fn is_in_system_header(self) -> bool {
        let at = call!(clang_getCursorLocation(self.0));
        call!(clang_Location_isInSystemHeader(at)) != 0
    }

    /// Where a declaration's name is.
    pub(crate) fn position(self) -> Option<Position> {
        position(call!(clang_getCursorLocation(self.0)), false)
    }

    /// The start and the end in the file, and where the start is spelled, which differs inside a macro's body.
    pub(crate) fn extent(self) -> [Option<Position>; 3] {
        let range = call!(clang_getCursorExtent(self.0));
        let (start, end) = (call!(clang_getRangeStart(range)), call!(clang_getRangeEnd(range)));
        [position(start, false), position(end, false), position(start, true)]
    }

    pub(crate) fn assembly(self) -> AssemblyParts<'u> {
        let operand = |index, is_output| {
            let (mut constraint, mut value) = (CXString::default(), CXCursor::default());
            let found = match is_output {
                true => call!(clang_Cursor_getGCCAssemblyOutput(self.0, index, &mut constraint, &mut value)),
                false => call!(clang_Cursor_getGCCAssemblyInput(self.0, index, &mut constraint, &mut value)),
            };
            (found != 0).then(|| (text(constraint), Self::new(value)))
        };
        let clobber = |index| text(call!(clang_Cursor_getGCCAssemblyClobber(self.0, index)));
        AssemblyParts {
            template: text(call!(clang_Cursor_getGCCAssemblyTemplate(self.0))),
            outputs: (0..call!(clang_Cursor_getGCCAssemblyNumOutputs(self.0)))
                .filter_map(|at| operand(at, true))
                .collect(),
            inputs: (0..call!(clang_Cursor_getGCCAssemblyNumInputs(self.0)))
                .filter_map(|at| operand(at, false))
                .collect(),
            clobbers: (0..call!(clang_Cursor_getGCCAssemblyNumClobbers(self.0))).map(clobber).collect(),
        }
    }
}

macro_rules! members {
    ($($method:ident = $function:ident;)*) => {
        $(pub(crate) fn $method(self) -> Vec<Cursor<'u>> {
            let mut list: Vec<CXCursor> = Vec::new();
            call!($function(self.0, collect_member, (&raw mut list).cast()));
            list.into_iter().map(Cursor::new).collect()
        })*
    };
}

impl<'u> ClangType<'u> {
    fn new(ty: CXType) -> Self {
        Self(call!(clang_getCanonicalType(ty)), PhantomData)
    }

    questions! {
        is_const = clang_isConstQualifiedType;
        is_volatile = clang_isVolatileQualifiedType;
    }

    links! {
        declaration = clang_getTypeDeclaration;
    }

    members! {
        fields = clang_Type_visitFields;
        methods = clang_visitCXXMethods;
        bases = clang_visitCXXBaseClasses;
    }

    pub(crate) fn kind(self) -> CXTypeKind {
        self.0.kind
    }

    pub(crate) fn identity(self) -> usize {
        self.0.data[0] as usize
    }

    pub(crate) fn spelling(self) -> String {
        text(call!(clang_getTypeSpelling(self.0)))
    }

    pub(crate) fn pointee(self) -> Self {
        Self::new(call!(clang_getPointeeType(self.0)))
    }

    pub(crate) fn element(self) -> Self {
        Self::new(call!(clang_getArrayElementType(self.0)))
    }

    pub(crate) fn template_argument(self, index: u32) -> Self {
        Self::new(call!(clang_Type_getTemplateArgumentAsType(self.0, index)))
    }

    pub(crate) fn length(self) -> Option<i64> {
        Some(call!(clang_getArraySize(self.0))).filter(|length| *length >= 0)
    }

    pub(crate) fn size(self) -> Option<i64> {
        Some(call!(clang_Type_getSizeOf(self.0))).filter(|size| *size > 0)
    }

    pub(crate) fn parameters(self) -> Vec<Self> {
        let count = call!(clang_getNumArgTypes(self.0)).max(0) as u32;
        (0..count).map(|index| Self::new(call!(clang_getArgType(self.0, index)))).collect()
    }
}
