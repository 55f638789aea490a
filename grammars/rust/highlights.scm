[(line_comment) (block_comment) (attribute_item) (inner_attribute_item)] @comment
[(string_literal) (raw_string_literal) (char_literal)] @string
[(integer_literal) (float_literal) (boolean_literal)] @number
[(primitive_type) (type_identifier) (lifetime)] @type
[(self) (mutable_specifier) (crate) (super)] @keyword
(call_expression function: [(identifier) @function (field_expression field: (_) @function) (scoped_identifier name: (_) @function)])
[(function_item name: (_) @function) (macro_invocation macro: (identifier) @function)]
