fn main() -> std::process::ExitCode {
    mutate::cli::main()
}
