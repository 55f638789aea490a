//! C, alone and beside C++.

use crate::support::Project;

const HEADER: &str =
    "int parse(const char *text, int *sum);\nstatic __inline__ int is_digit(char c) { return c >= '0' && c <= '9'; }\n";
const SOURCE: &str = "#include <stddef.h>\n#include \"a.h\"\n\
    struct flags { unsigned bits : 3; };\n\
    const char *rest(const char *text) { struct flags f = {2}; return text + f.bits; }\n\
    int parse(const char *text, int *sum) {\n  int count = 0;\n  if (!*text) goto fail;\n\
      while (is_digit(*text)) { int digit = *text++ - '0'; *sum += digit; count++; }\n\
      if (count > 3) goto fail;\n  return count;\nfail:\n  return -7;\n}\n";
const TEST: &str = "#include \"a.h\"\nconst char *rest(const char *);\n\
    int main(void) { int sum = 0; return !(parse(\"12\", &sum) == 2 && sum == 3 && parse(\"\", &sum) == -7 && *rest(\"abc\") == 'c'); }\n";

#[test]
fn c_is_switched_and_observed_from_c89_to_c23() {
    needs!("gcc", "clang");
    let project = Project::new(&[("a.h", HEADER), ("a.c", SOURCE), ("t.c", TEST)]);
    let arguments =
        |compiler: &str| format!("a.c a.h --test ./t --build '{compiler} -Wall -Wextra -Werror a.c t.c -o t'");
    let strict = project.agreed(&arguments("gcc -std=c89 -pedantic-errors")).was_quick();
    assert_eq!((strict.count("unviable"), strict.distinct("file")), (0, vec!["a.c".to_owned(), "a.h".to_owned()]));
    assert_eq!(strict.mutant(">", ">=")["seen"]["count"], serde_json::json!(["2"]));
    let strict = strict.judged("count > 3", "0", "survived").judged("text + f.bits", "NULL", "killed");
    for compiler in ["clang -std=c89 -pedantic-errors", "clang -std=c2x", "gcc -std=c2x -O2"] {
        let other = project.run(&arguments(compiler)).was_quick();
        assert_eq!((other.count("survived"), other.count("unviable")), (strict.count("survived"), 0), "{compiler}");
        assert_eq!(other.mutant(">", ">=")["cause"], "no_difference", "{compiler}");
    }
}

#[test]
fn a_header_is_c_where_a_c_file_includes_it_and_its_ids_stay() {
    let header = "static inline int f(int a) { if (a) return 1; return 2; }\n";
    let project = Project::new(&[("a.h", header), ("b.h", "#include \"a.h\"\n"), ("t.cpp", "#include \"b.h\"\n")]);
    let as_cpp = project.list("a.h --rule force-true");
    project.write("t.c", "#include <b.h>\n");
    let as_c = project.list("a.h --rule force-true");
    assert_eq!([as_cpp.values("replacement"), as_c.values("replacement")], [["true"], ["1"]]);
    assert_eq!(as_cpp.values("id"), as_c.values("id"));
}
