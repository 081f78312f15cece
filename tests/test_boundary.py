"""What may cross into a kernel, from Python and from other kernels."""


def test_every_call_has_the_llvm_type_of_its_callee(python):
    """Apple's arm64 convention lays out a struct and its loose fields differently."""
    script = """
        from fastols._core.warmup import compile_everything
        from fastols._kernels.jit import declared

        def shape(returned, parameters):
            return str(returned), *map(str, parameters)

        compile_everything()
        modules = {each: each._compiled.library._get_module_for_linking() for each in declared}
        defined = {}
        for each, module in modules.items():
            entry = module.get_function(each._compiled.fndesc.llvm_cfunc_wrapper_name)
            returned, *parameters = entry.global_value_type.elements
            defined[each._name] = shape(returned, parameters)

        direct, indirect = [], []
        for each, module in modules.items():
            blocks = module.get_function(each._compiled.fndesc.llvm_func_name).blocks
            for call in (i for block in blocks for i in block.instructions if i.opcode == "call"):
                *arguments, callee = call.operands
                used = shape(call.type, [argument.type for argument in arguments])
                if callee.name in defined:
                    direct.append(used == defined[callee.name])
                elif callee.value_kind.name != "function":
                    indirect.append(used in defined.values())
        print(len(direct) > 100, direct.count(False), len(indirect) > 3, indirect.count(False))
    """
    assert python(script) == "True 0 True 0"
