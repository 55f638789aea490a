(comment) @comment
(string) @string
[(integer) (float) (complex) (true) (false) (null) (na) (inf) (nan)] @number
[(break) (next)] @keyword
(call function: [(identifier) @function (namespace_operator rhs: (identifier) @function)])
(binary_operator lhs: (identifier) @function rhs: (function_definition))
