//! What cargo-mutants would call a mutant, so that the regexes of its users go on matching.

use tree_sitter::{Node, Tree};

use crate::mutant::Mutant;
use crate::source::Source;

/// Such as `src/lib.rs:3:9: replace > with >= in <impl Debug for Point>::fmt`.
pub fn cargo_mutants_name(source: &Source, tree: &Tree, mutant: &Mutant) -> String {
    let field =
        |node: Node, name: &str| Some(source.text(node.child_by_field_name(name)?.byte_range().into()).into_owned());
    let (mut path, mut returns) = (Vec::new(), None);
    let innermost = tree.root_node().descendant_for_byte_range(mutant.start_byte, mutant.end_byte);
    for node in std::iter::successors(innermost, Node::parent) {
        match (node.kind(), field(node, "trait")) {
            ("impl_item", Some(name)) => {
                // It keeps only the last segment of the trait's path.
                let start = name.split('<').next().and_then(|path| path.rfind(':')).map_or(0, |colon| colon + 1);
                path.extend(field(node, "type").map(|owner| format!("<impl {} for {owner}>", &name[start..])));
            }
            ("impl_item", None) => path.extend(field(node, "type")),
            ("function_item" | "trait_item" | "mod_item", _) => {
                if path.is_empty() {
                    returns = field(node, "return_type");
                }
                path.extend(field(node, "name"));
            }
            _ => {}
        }
    }
    path.reverse();
    let (function, original, replacement) = (path.join("::"), mutant.original.trim(), mutant.replacement.trim());
    let edit = match (&*mutant.rule, replacement) {
        ("body", _) => {
            let returns = returns.map(|name| format!(" -> {name}")).unwrap_or_default();
            format!("replace {function}{returns} with {}", if replacement.is_empty() { "()" } else { replacement })
        }
        (_, "") => format!("delete {original} in {function}"),
        _ => format!("replace {original} with {replacement} in {function}"),
    };
    format!("{}:{}:{}: {edit}", mutant.file, mutant.line, mutant.column)
}
