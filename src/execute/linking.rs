//! A linker takes an object from a static library only if something refers to it, and then runs its constructors.
//! A switched build keeps the original's references, so it cannot show what removing the last one does.

use std::path::Path;

use object::read::archive::ArchiveFile;
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::language::has_extension;
use crate::mutant::Mutant;

/// The sections that list an object's constructors: that of ELF, and those of Mach-O.
const CONSTRUCTOR_SECTIONS: [&str; 3] = [".init_array", "__mod_init_func", "__init_offsets"];

/// A member of a static library that has constructors.
pub struct LibraryObject {
    source_name: String,
    symbols: Vec<String>,
}

/// Those of all static libraries below a folder.
pub fn library_objects(folder: &Path) -> Vec<LibraryObject> {
    let mut objects = Vec::new();
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| has_extension(entry.path(), &["a"]))
    {
        let bytes = std::fs::read(entry.path()).unwrap_or_default();
        let Ok(archive) = ArchiveFile::parse(&*bytes) else { continue };
        objects.extend(archive.members().flatten().filter_map(|member| describe(member.data(&*bytes).ok()?)));
    }
    objects
}

fn describe(bytes: &[u8]) -> Option<LibraryObject> {
    let file = object::File::parse(bytes).ok()?;
    let lists_constructors = |name: &str| CONSTRUCTOR_SECTIONS.iter().any(|section| name.starts_with(section));
    file.sections().find(|section| section.name().is_ok_and(lists_constructors))?;
    let prefix = if file.format() == BinaryFormat::MachO { "_" } else { "" };
    let source = file.symbols().find(|symbol| symbol.kind() == SymbolKind::File);
    let defined = file.symbols().filter(|symbol| symbol.is_global() && symbol.is_definition() && !symbol.is_weak());
    Some(LibraryObject {
        source_name: source.and_then(|symbol| symbol.name().ok()).unwrap_or_default().to_owned(),
        symbols: defined.filter_map(|symbol| Some(symbol.name().ok()?.strip_prefix(prefix)?.to_owned())).collect(),
    })
}

/// Whether a mutant removes its file's last use of a name that another file's object defines.
pub fn may_drop_object(objects: &[LibraryObject], mutant: &Mutant, source: &[u8]) -> bool {
    let uses = |text: &str, name: &str| words(text).filter(|word| *word == name).count();
    let is_defined = |name: &str| {
        // A symbol is the plain name in C, and holds it after its length in C++.
        let mangled = format!("{}{name}", name.len());
        // A Mach-O object does not name its source.
        let is_own = |object: &LibraryObject| {
            !object.source_name.is_empty() && Path::new(&*mutant.file).ends_with(&object.source_name)
        };
        let others = objects.iter().filter(|object| !is_own(object));
        others.flat_map(|object| &object.symbols).any(|symbol| symbol == name || symbol.contains(&mangled))
    };
    // One use that is left may be the declaration.
    let is_last = |name: &str| uses(&String::from_utf8_lossy(source), name) <= uses(&mutant.original, name) + 1;
    words(&mutant.original).any(|name| uses(&mutant.replacement, name) == 0 && is_defined(name) && is_last(name))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with(|letter: char| !letter.is_ascii_digit()))
}
