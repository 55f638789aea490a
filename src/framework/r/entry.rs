//! The script by which `R CMD check` starts a framework, such as `tests/testthat.R`.

use std::path::Path;

use tree_sitter::{Node, Parser};

/// Calls in the script that prepare the session for the tests.
const PREPARING: [&str; 6] = ["library", "require", "options", "Sys.setenv", "Sys.setlocale", "set.seed"];
/// The functions that an argument may call and still mean the same outside the script.
const PLAIN_CALLS: [&str; 4] = ["c", "paste", "paste0", "Sys.getenv"];

#[derive(Default)]
pub struct Entry {
    /// The statements that come before the tests, each with a closing `; `.
    pub preparations: String,
    /// The name and the code of each named argument of the call that starts the tests.
    pub arguments: Vec<(String, String)>,
}

impl Entry {
    /// Reads the scripts in `tests` up to the first call of `starter`. The packages in `loaded` need no `library()`.
    pub fn read(dir: &Path, starter: &str, loaded: &[&str]) -> Self {
        let mut scripts =
            Vec::from_iter(dir.join("tests").read_dir().into_iter().flatten().flatten().map(|file| file.path()));
        scripts.retain(|path| crate::language::has_extension(path, &["R", "r"]));
        scripts.sort();
        let read = |path| Self::parse(&String::from_utf8_lossy(&std::fs::read(path).ok()?), starter, loaded);
        scripts.iter().find_map(read).unwrap_or_default()
    }

    fn parse(code: &str, starter: &str, loaded: &[&str]) -> Option<Self> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_r::LANGUAGE.into()).ok()?;
        let (tree, mut entry) = (parser.parse(code, None)?, Self::default());
        let text = |node: Node| code[node.byte_range()].replace('\r', "");
        let starts = |node: &Node| callee(*node, code) == Some(starter);
        let call = descendants(tree.root_node()).into_iter().find(starts)?;
        // The statements that come before the call, in each block that holds it.
        let blocks = std::iter::successors(call.parent(), Node::parent);
        let blocks = blocks.filter(|node| ["program", "braced_expression"].contains(&node.kind()));
        let mut statements =
            Vec::from_iter(blocks.flat_map(children).filter(|node| node.end_byte() <= call.start_byte()));
        statements.sort_by_key(Node::start_byte);
        for argument in arguments(call) {
            let (name, value) = (argument.child_by_field_name("name"), argument.child_by_field_name("value"));
            let value = value.filter(|&value| is_self_contained(value, code));
            entry.arguments.extend(name.map(text).zip(value.map(text)));
        }
        for statement in statements {
            let Some(function) = callee(statement, code).filter(|name| PREPARING.contains(name)) else { continue };
            let values = Vec::from_iter(arguments(statement).filter_map(|one| one.child_by_field_name("value")));
            let is_wanted = match function {
                "library" | "require" => {
                    !values.iter().any(|&name| loaded.contains(&text(name).trim_matches(['"', '\''])))
                }
                _ => values.iter().all(|&value| is_self_contained(value, code)),
            };
            if is_wanted {
                entry.preparations += &format!("{}; ", text(statement));
            }
        }
        Some(entry)
    }

    /// The arguments that `is_wanted` names, as they stand in a call.
    pub fn arguments(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let wanted = self.arguments.iter().filter(|(name, _)| is_wanted(name));
        wanted.map(|(name, value)| format!("{name} = {value}")).collect()
    }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn descendants(node: Node) -> Vec<Node> {
    let (mut nodes, mut next) = (vec![node], 0);
    while let Some(&node) = nodes.get(next) {
        nodes.extend(children(node));
        next += 1;
    }
    nodes
}

/// The name of the function that a node calls, without its package.
fn callee<'a>(node: Node, code: &'a str) -> Option<&'a str> {
    code[node.child_by_field_name("function")?.byte_range()].rsplit(':').next()
}

fn arguments(call: Node) -> impl Iterator<Item = Node> {
    call.child_by_field_name("arguments").map(children).into_iter().flatten()
}

/// Whether a value needs no variable of the script.
fn is_self_contained(value: Node, code: &str) -> bool {
    descendants(value).into_iter().filter(|node| node.kind() == "identifier").all(|name| {
        let is_label = name.parent().and_then(|parent| parent.child_by_field_name("name")) == Some(name);
        let text = &code[name.byte_range()];
        is_label || PLAIN_CALLS.contains(&text) || ["T", "F"].contains(&text)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_script_prepares_and_passes_is_kept() {
        let script = "library(testthat)\r\nlibrary(\"pay\")\nlibrary(dplyr) # why\noptions(a = 1)\noptions(b = x)\n\
                      if (TRUE) { set.seed(1); r <- testthat::test_check('pay', filter = c(a = 'x'), invert = T, env = e) }\nlibrary(late)";
        let entry = Entry::parse(script, "test_check", &["testthat", "pay"]).unwrap();
        assert_eq!(entry.preparations, "library(dplyr); options(a = 1); set.seed(1); ");
        assert_eq!(entry.arguments(|_| true), ["filter = c(a = 'x')", "invert = T"]);
    }
}
