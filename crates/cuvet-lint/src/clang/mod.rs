//! A safe view of the parts of libclang that the lowering needs.
#![allow(unsafe_code, non_upper_case_globals)]

mod cursor;
mod unit;

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::OnceLock;

use clang_sys::*;

pub(crate) use self::cursor::{ClangType, Cursor};
pub(crate) use self::unit::{Diagnostic, File, ParsedUnit};
use crate::{Error, Result};

/// clang-sys finds its library through the environment and lacks the newest functions, so only its types are used.
macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Api {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _library: libloading::Library,
        }

        impl Api {
            fn load(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: the library is the pinned libclang, and these are the signatures in its header.
                unsafe {
                    let library = libloading::Library::new(path)?;
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library })
                }
            }
        }
    };
}

api! {
    clang_createIndex(c_int, c_int) -> CXIndex;
    clang_disposeIndex(CXIndex);
    clang_parseTranslationUnit2FullArgv(
        CXIndex, *const c_char, *const *const c_char, c_int, *mut CXUnsavedFile, c_uint, c_int, *mut CXTranslationUnit
    ) -> CXErrorCode;
    clang_disposeTranslationUnit(CXTranslationUnit);
    clang_saveTranslationUnit(CXTranslationUnit, *const c_char, c_uint) -> c_int;
    clang_getTranslationUnitCursor(CXTranslationUnit) -> CXCursor;
    clang_getInclusions(CXTranslationUnit, CXInclusionVisitor, CXClientData);
    clang_getNumDiagnostics(CXTranslationUnit) -> c_uint;
    clang_getDiagnostic(CXTranslationUnit, c_uint) -> CXDiagnostic;
    clang_disposeDiagnostic(CXDiagnostic);
    clang_getDiagnosticSeverity(CXDiagnostic) -> CXDiagnosticSeverity;
    clang_getDiagnosticSpelling(CXDiagnostic) -> CXString;
    clang_getDiagnosticLocation(CXDiagnostic) -> CXSourceLocation;
    clang_getCString(CXString) -> *const c_char;
    clang_disposeString(CXString);
    clang_getFileName(CXFile) -> CXString;
    clang_getFileLocation(CXSourceLocation, *mut CXFile, *mut c_uint, *mut c_uint, *mut c_uint);
    clang_getSpellingLocation(CXSourceLocation, *mut CXFile, *mut c_uint, *mut c_uint, *mut c_uint);
    clang_getLocationForOffset(CXTranslationUnit, CXFile, c_uint) -> CXSourceLocation;
    clang_Location_isInSystemHeader(CXSourceLocation) -> c_int;
    clang_getCursorLocation(CXCursor) -> CXSourceLocation;
    clang_getCursorExtent(CXCursor) -> CXSourceRange;
    clang_getRangeStart(CXSourceRange) -> CXSourceLocation;
    clang_getRangeEnd(CXSourceRange) -> CXSourceLocation;
    clang_visitChildren(CXCursor, CXCursorVisitor, CXClientData) -> c_uint;
    clang_getCursorSpelling(CXCursor) -> CXString;
    clang_getCursorUSR(CXCursor) -> CXString;
    clang_getCursorType(CXCursor) -> CXType;
    clang_getCursorResultType(CXCursor) -> CXType;
    clang_getCursorReferenced(CXCursor) -> CXCursor;
    clang_getCursorDefinition(CXCursor) -> CXCursor;
    clang_getCanonicalCursor(CXCursor) -> CXCursor;
    clang_getCursorSemanticParent(CXCursor) -> CXCursor;
    clang_getSpecializedCursorTemplate(CXCursor) -> CXCursor;
    clang_getCursorLinkage(CXCursor) -> CXLinkageKind;
    clang_getOverloadedDecl(CXCursor, c_uint) -> CXCursor;
    clang_Cursor_getNumArguments(CXCursor) -> c_int;
    clang_Cursor_getArgument(CXCursor, c_uint) -> CXCursor;
    clang_Cursor_getVarDeclInitializer(CXCursor) -> CXCursor;
    clang_Cursor_hasVarDeclGlobalStorage(CXCursor) -> c_int;
    clang_Cursor_getOffsetOfField(CXCursor) -> i64;
    clang_Cursor_isBitField(CXCursor) -> c_uint;
    clang_Cursor_isDynamicCall(CXCursor) -> c_int;
    clang_getCursorBinaryOperatorKind(CXCursor) -> c_int;
    clang_getBinaryOperatorKindSpelling(c_int) -> CXString;
    clang_getCursorUnaryOperatorKind(CXCursor) -> c_int;
    clang_CXXMethod_isStatic(CXCursor) -> c_uint;
    clang_CXXMethod_isConst(CXCursor) -> c_uint;
    clang_CXXMethod_isVirtual(CXCursor) -> c_uint;
    clang_CXXMethod_isDefaulted(CXCursor) -> c_uint;
    clang_CXXConstructor_isCopyConstructor(CXCursor) -> c_uint;
    clang_CXXConstructor_isMoveConstructor(CXCursor) -> c_uint;
    clang_Cursor_getGCCAssemblyTemplate(CXCursor) -> CXString;
    clang_Cursor_getGCCAssemblyNumInputs(CXCursor) -> c_uint;
    clang_Cursor_getGCCAssemblyNumOutputs(CXCursor) -> c_uint;
    clang_Cursor_getGCCAssemblyNumClobbers(CXCursor) -> c_uint;
    clang_Cursor_getGCCAssemblyInput(CXCursor, c_uint, *mut CXString, *mut CXCursor) -> c_uint;
    clang_Cursor_getGCCAssemblyOutput(CXCursor, c_uint, *mut CXString, *mut CXCursor) -> c_uint;
    clang_Cursor_getGCCAssemblyClobber(CXCursor, c_uint) -> CXString;
    clang_Cursor_isGCCAssemblyVolatile(CXCursor) -> c_uint;
    clang_Cursor_Evaluate(CXCursor) -> CXEvalResult;
    clang_EvalResult_getKind(CXEvalResult) -> CXEvalResultKind;
    clang_EvalResult_isUnsignedInt(CXEvalResult) -> c_uint;
    clang_EvalResult_getAsUnsigned(CXEvalResult) -> u64;
    clang_EvalResult_getAsLongLong(CXEvalResult) -> i64;
    clang_EvalResult_dispose(CXEvalResult);
    clang_getCanonicalType(CXType) -> CXType;
    clang_getTypeSpelling(CXType) -> CXString;
    clang_getTypeDeclaration(CXType) -> CXCursor;
    clang_getEnumDeclIntegerType(CXCursor) -> CXType;
    clang_getPointeeType(CXType) -> CXType;
    clang_getArrayElementType(CXType) -> CXType;
    clang_getArraySize(CXType) -> i64;
    clang_getNumArgTypes(CXType) -> c_int;
    clang_getArgType(CXType, c_uint) -> CXType;
    clang_isConstQualifiedType(CXType) -> c_uint;
    clang_isVolatileQualifiedType(CXType) -> c_uint;
    clang_Type_getSizeOf(CXType) -> i64;
    clang_Type_getTemplateArgumentAsType(CXType, c_uint) -> CXType;
    clang_Type_visitFields(CXType, CXFieldVisitor, CXClientData) -> CXVisitorResult;
    clang_visitCXXMethods(CXType, CXFieldVisitor, CXClientData) -> CXVisitorResult;
    clang_visitCXXBaseClasses(CXType, CXFieldVisitor, CXClientData) -> CXVisitorResult;
}

static API: OnceLock<Api> = OnceLock::new();

/// Proof that the library is loaded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clang(());

impl Clang {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        if API.get().is_none() {
            let api = Api::load(path).map_err(|why| Error::Usage(format!("cannot load {}: {why}", path.display())))?;
            API.get_or_init(|| api);
        }
        Ok(Self(()))
    }
}

/// Calls libclang with handles that the wrappers' lifetimes keep alive.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {{
        let function = super::api().$name;
        // SAFETY: every handle comes from a live unit, and every pointer from a live local.
        unsafe { function($($argument),*) }
    }};
}
use call;

fn api() -> &'static Api {
    API.get().expect("every handle comes from a `Clang`")
}

/// Takes over a string that libclang returned.
fn text(string: CXString) -> String {
    // SAFETY: the string is live until it is disposed of here, after the copy.
    unsafe {
        let bytes = (api().clang_getCString)(string);
        let copy = if bytes.is_null() { String::new() } else { CStr::from_ptr(bytes).to_string_lossy().into_owned() };
        (api().clang_disposeString)(string);
        copy
    }
}

extern "C" fn collect_member(member: CXCursor, list: *mut c_void) -> CXVisitorResult {
    // SAFETY: every caller passes its own `Vec<CXCursor>`.
    unsafe { (*list.cast::<Vec<CXCursor>>()).push(member) };
    CXVisit_Continue
}

extern "C" fn collect_file(file: CXFile, _stack: *mut CXSourceLocation, _depth: c_uint, list: *mut c_void) {
    // SAFETY: the caller passes its own `Vec<CXFile>`.
    unsafe { (*list.cast::<Vec<CXFile>>()).push(file) };
}

extern "C" fn collect_child(child: CXCursor, _parent: CXCursor, list: *mut c_void) -> CXChildVisitResult {
    collect_member(child, list);
    CXChildVisit_Continue
}
