//! Tree-sitter grammars: the built-in ones, and those loaded from a shared library.

use std::path::Path;

use tree_sitter::{LANGUAGE_VERSION, MIN_COMPATIBLE_LANGUAGE_VERSION};

use super::spec::LanguageSpec;
use crate::source::{Diagnostic, Document};

/// The signature of every grammar's entry point.
type Entry = unsafe extern "C" fn() -> *const tree_sitter::ffi::TSLanguage;

const HOW_TO_BUILD: &str = "build it with: cc -shared -fPIC -O2 -I src src/*.c -o GRAMMAR.so";

/// By the name of their folder under `grammars/`.
pub fn built_in() -> [(&'static str, tree_sitter::Language); 5] {
    [
        ("cpp", tree_sitter_cpp::LANGUAGE.into()),
        ("c", tree_sitter_c::LANGUAGE.into()),
        ("php", tree_sitter_php::LANGUAGE_PHP.into()),
        ("r", tree_sitter_r::LANGUAGE.into()),
        ("rust", tree_sitter_rust::LANGUAGE.into()),
    ]
}

pub fn load(spec: &LanguageSpec, document: &Document, folder: &Path) -> Result<tree_sitter::Language, Diagnostic> {
    let Some(file) = &spec.grammar else {
        return Err(Diagnostic::new("missing key `grammar`")
            .at(&document.place(0..0))
            .help(format!("name the compiled grammar: grammar = \"{}.so\"", spec.name)));
    };
    let place = document.place(file.span());
    let path = folder.join(file.get_ref());
    let symbol = spec.symbol.clone().unwrap_or_else(|| format!("tree_sitter_{}", spec.name.replace('-', "_")));

    let entry = find_entry(&path, &symbol).map_err(|problem| problem.at(&place))?;
    // SAFETY: the library is code that the project names, trusted as its test command is.
    let raw = entry.map(|entry| unsafe { entry() });
    let Some(raw) = raw.filter(|raw| !raw.is_null()) else {
        return Err(Diagnostic::new(format!("the library has no grammar under the symbol `{symbol}`"))
            .at(&place)
            .help("set `symbol` to the tree_sitter_* function that `nm -D` shows for it"));
    };
    // SAFETY: it is not null, and nothing but its ABI version is read until that is known to fit.
    let grammar = unsafe { tree_sitter::Language::from_raw(raw) };
    let version = grammar.abi_version();
    if !(MIN_COMPATIBLE_LANGUAGE_VERSION..=LANGUAGE_VERSION).contains(&version) {
        std::mem::forget(grammar);
        return Err(Diagnostic::new(format!(
            "the grammar has ABI version {version}; mutate reads {MIN_COMPATIBLE_LANGUAGE_VERSION} to {LANGUAGE_VERSION}"
        ))
        .at(&place)
        .help(format!("run `tree-sitter generate --abi {LANGUAGE_VERSION}` and compile it again")));
    }
    Ok(grammar)
}

/// Loads the library for good, since the grammar's tables live in it. `None` means that it lacks the symbol.
fn find_entry(path: &Path, symbol: &str) -> Result<Option<Entry>, Diagnostic> {
    #[cfg(target_os = "linux")]
    if super::loader::is_needed() {
        let address = super::loader::load(path, symbol).map_err(|cause| {
            let way_out = "a mutate from `cargo install` is not static, and also loads grammars that need more";
            Diagnostic::new(format!("cannot load the grammar: {}: {cause}", path.display()))
                .help(format!("{HOW_TO_BUILD}; {way_out}"))
        })?;
        // SAFETY: the project says that this symbol is a grammar's entry point.
        return Ok(address.map(|address| unsafe { std::mem::transmute::<usize, Entry>(address) }));
    }
    // SAFETY: the library is code that the project names, trusted as its test command is.
    let library = unsafe { libloading::Library::new(path.as_os_str()) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        Diagnostic::new(format!("cannot load the grammar: {cause}")).help(HOW_TO_BUILD)
    })?;
    let library = Box::leak(Box::new(library));
    // SAFETY: the project says that this symbol is a grammar's entry point.
    Ok(unsafe { library.get::<Entry>(symbol.as_bytes()) }.ok().map(|entry| *entry))
}
