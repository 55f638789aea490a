fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    read_users_from_files_only();
    mutate::cli::main()
}

/// Without `HOME`, the home folder is looked up among the system's users. A static glibc would load the system's
/// plugins for that, and those of another glibc version can crash it.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn read_users_from_files_only() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: both are C strings, and no other thread has started.
    unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
}
