//! Loads a grammar's shared library into a static binary, where `dlopen` would bring in a second C library and can crash.
//!
//! A grammar is tables and a small scanner in C. So it is enough to copy the library into memory, to fill in the
//! addresses in it, and to lend it a few functions of our own C library. One that needs more is refused.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{ElfFile64, Rela, SectionHeader};
use object::{Architecture, NativeEndian, Object, ObjectKind, ObjectSegment, ObjectSymbol, SymbolIndex, elf};

type Library<'data> = ElfFile64<'data, NativeEndian>;

const WORD: usize = size_of::<u64>();

/// Whether this binary is static, in which case the kernel has started it with no dynamic linker.
pub fn is_needed() -> bool {
    // SAFETY: this only reads a value that the kernel has passed to the process.
    unsafe { libc::getauxval(libc::AT_BASE) == 0 }
}

/// Loads the library for good, and returns the address of `symbol` if it has one.
pub fn load(path: &Path, symbol: &str) -> Result<Option<usize>> {
    let bytes = std::fs::read(path)?;
    let library = Library::parse(&*bytes).context("it is not a whole shared library for 64-bit Linux")?;
    ensure!(library.kind() == ObjectKind::Dynamic, "it is not a shared library");
    let is_for_us = match library.architecture() {
        Architecture::X86_64 => cfg!(target_arch = "x86_64"),
        Architecture::Aarch64 => cfg!(target_arch = "aarch64"),
        _ => false,
    };
    ensure!(is_for_us, "it is built for another processor");

    let image = copy_into_memory(&library)?;
    fill_in_addresses(&library, image)?;
    allow_code_to_run(&library, image)?;
    run_constructors(&library, image)?;
    let found = library.dynamic_symbols().find(|found| found.is_definition() && found.name() == Ok(symbol));
    Ok(found.map(|found| image.as_ptr() as usize + found.address() as usize))
}

fn copy_into_memory(library: &Library) -> Result<&'static mut [u8]> {
    let ends = library.segments().map(|segment| segment.address().saturating_add(segment.size()));
    let size = ends.max().context("it is empty")? as usize;
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: this asks for new memory, wherever there is room.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), size, access, kind, -1, 0) };
    ensure!(start != libc::MAP_FAILED, std::io::Error::last_os_error());
    // SAFETY: the memory has this size, is filled with zeros, and is never given back.
    let image = unsafe { std::slice::from_raw_parts_mut(start.cast::<u8>(), size) };
    for segment in library.segments() {
        let data = segment.data()?;
        part(image, segment.address(), data.len())?.copy_from_slice(data);
    }
    Ok(image)
}

/// Applies the library's relocations: the list of places that must hold an address.
fn fill_in_addresses(library: &Library, image: &mut [u8]) -> Result<()> {
    let base = image.as_ptr() as u64;
    for section in library.elf_section_table().iter() {
        // Some linkers pack the places that point into the library itself into a list of their own.
        for place in section.relr(NativeEndian, library.data())?.into_iter().flatten() {
            let word = part(image, place, WORD)?;
            let offset = u64::from_ne_bytes((&*word).try_into()?);
            word.copy_from_slice(&base.wrapping_add(offset).to_ne_bytes());
        }
        let Some((relocations, _)) = section.rela(NativeEndian, library.data())? else { continue };
        for relocation in relocations {
            let target = match relocation.r_type(NativeEndian, false) {
                elf::R_X86_64_NONE => continue,
                elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE => base,
                elf::R_X86_64_64
                | elf::R_X86_64_GLOB_DAT
                | elf::R_X86_64_JUMP_SLOT
                | elf::R_AARCH64_ABS64
                | elf::R_AARCH64_GLOB_DAT
                | elf::R_AARCH64_JUMP_SLOT => address_of(library, relocation.r_sym(NativeEndian, false), base)?,
                _ => bail!("it needs a feature of the dynamic linker, such as thread-local variables"),
            };
            let address = target.wrapping_add_signed(relocation.r_addend(NativeEndian));
            part(image, relocation.r_offset(NativeEndian), WORD)?.copy_from_slice(&address.to_ne_bytes());
        }
    }
    Ok(())
}

fn address_of(library: &Library, index: u32, base: u64) -> Result<u64> {
    let table = library.dynamic_symbol_table().context("it has no symbols")?;
    let symbol = object::ObjectSymbolTable::symbol_by_index(&table, SymbolIndex(index as usize))?;
    if !symbol.is_undefined() {
        ensure!(symbol.elf_symbol().st_type() != elf::STT_GNU_IFUNC, "it chooses functions as it is loaded");
        return Ok(base.wrapping_add(symbol.address()));
    }
    let name = symbol.name()?;
    match lent(name) {
        Some(address) => Ok(address as u64),
        None if symbol.is_weak() => Ok(0),
        None => bail!("it needs `{name}`, which this static build of mutate does not have"),
    }
}

fn allow_code_to_run(library: &Library, image: &mut [u8]) -> Result<()> {
    let page = rustix::param::page_size() as u64;
    for segment in library.segments().filter(|segment| segment.permissions().executable()) {
        let before = segment.address() % page;
        let pages = part(image, segment.address() - before, (before + segment.size()) as usize)?;
        let access = libc::PROT_READ | libc::PROT_EXEC;
        // SAFETY: these pages are our own, and nothing writes to them from here on.
        let outcome = unsafe { libc::mprotect(pages.as_mut_ptr().cast(), pages.len(), access) };
        ensure!(outcome == 0, std::io::Error::last_os_error());
    }
    Ok(())
}

fn run_constructors(library: &Library, image: &mut [u8]) -> Result<()> {
    let sections = library.elf_section_table().iter();
    for list in sections.filter(|section| section.sh_type(NativeEndian) == elf::SHT_INIT_ARRAY) {
        let words = part(image, list.sh_addr(NativeEndian), list.sh_size(NativeEndian) as usize)?.to_vec();
        for word in words.chunks_exact(WORD) {
            let address = usize::from_ne_bytes(word.try_into()?);
            // SAFETY: the library is trusted, and this list holds the addresses of its constructors.
            unsafe { std::mem::transmute::<usize, extern "C" fn()>(address)() };
        }
    }
    Ok(())
}

fn part(image: &mut [u8], start: u64, length: usize) -> Result<&mut [u8]> {
    image.get_mut(start as usize..).and_then(|rest| rest.get_mut(..length)).context("it is damaged")
}

/// The address of what a scanner may use of the C library.
fn lent(name: &str) -> Option<usize> {
    macro_rules! find_among {
        ($($known:ident)*) => {
            // Only their addresses are taken, so their types do not matter.
            unsafe extern "C" { $(fn $known();)* }
            $(if name == stringify!($known) { return Some($known as *const () as usize); })*
        };
    }
    find_among! {
        malloc calloc realloc free abort exit qsort
        memchr memcmp memcpy memmove memset
        strcat strchr strcmp strcpy strlen strncat strncmp strncpy strrchr strstr wcschr wcscmp wcslen
        isalnum isalpha isblank iscntrl isdigit islower isprint ispunct isspace isupper isxdigit tolower toupper
        iswalnum iswalpha iswblank iswcntrl iswdigit iswlower iswprint iswpunct iswspace iswupper iswxdigit
        towlower towupper fprintf fputc fputs fwrite printf putchar puts snprintf
        __assert_fail __stack_chk_fail
    }
    // The headers of glibc put these in place of the plain functions.
    #[cfg(target_env = "gnu")]
    find_among! {
        __ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc
        __memcpy_chk __memmove_chk __memset_chk __strcpy_chk __strncpy_chk __fprintf_chk __printf_chk __snprintf_chk
    }
    unsafe extern "C" {
        static stderr: *mut libc::FILE;
    }
    // On Arm, code that guards its stack reads the guard's value from a variable.
    static STACK_GUARD: u64 = 0x5f3c_9a71_e24d_8b00;
    match name {
        "stderr" => Some(&raw const stderr as usize),
        "__stack_chk_guard" => Some(&raw const STACK_GUARD as usize),
        _ => None,
    }
}
