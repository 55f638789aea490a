(comment) @comment
[(string) (encapsed_string) (heredoc) (nowdoc)] @string
[(integer) (float) (boolean) (null)] @number
[(primitive_type) (named_type) (cast_type)] @type
(php_tag) @keyword
[(function_call_expression function: (name) @function) (member_call_expression name: (name) @function)
 (scoped_call_expression name: (name) @function) (function_definition name: (_) @function) (method_declaration name: (_) @function)]
