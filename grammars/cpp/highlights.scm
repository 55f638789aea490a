(comment) @comment
[(string_literal) (raw_string_literal) (char_literal) (system_lib_string)] @string
[(number_literal) (true) (false) (null)] @number
[(primitive_type) (type_identifier) (namespace_identifier) (auto)] @type
(this) @keyword
(call_expression function: [(identifier) @function (field_expression field: (_) @function) (qualified_identifier name: (identifier) @function)])
(function_declarator declarator: [(identifier) @function (field_identifier) @function (qualified_identifier name: (identifier) @function)])
