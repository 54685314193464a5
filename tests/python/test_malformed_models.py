"""Each operator's cases, spoiled as a buggy exporter might. They compile or are refused in plain words."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper

import heddle
from heddle._arrays import NUMPY_DTYPES
from operator_cases import CASES

# HEDDLE_MUTANTS=500 runs a long sweep.
MUTANTS_PER_OPERATOR = int(os.environ.get("HEDDLE_MUTANTS", "20"))
ODD_INTEGERS = [-(2**63), -(2**31), -7, -2, -1, 0, 0, 1, 2, 3, 9, 2**31 - 1, 2**32, 2**62, 2**63 - 1]
ODD_FLOATS = [-np.inf, -1e30, -1, 0, 1e-30, 0.5, 3, 1e30, np.inf, np.nan]
MOST_RUN_BYTES = 10**6


class Mutant:
    def __init__(self, model, random):
        self.model, self.random, self.node = model, random, model.graph.node[0]
        changes = [getattr(self, name) for name in dir(self) if name.startswith("change_")]
        wanted = self.pick([1, 1, 2])
        while wanted:
            before = model.SerializeToString()
            self.pick(changes)()
            wanted -= model.SerializeToString() != before

    def pick(self, choices):
        return choices[self.random.integers(len(choices))] if len(choices) else None

    def spoiled(self, items, odd_values):
        """With one item dropped, added or replaced, or with all replaced."""
        items, odd, at = list(items), self.pick(odd_values), self.random.integers(len(items) + 1)
        before, after = items[:at], items[at + 1 :]
        return self.pick([before + after, [*items, odd], [*before, odd, *after], [odd] * len(items)])

    def change_attribute(self):
        schema = onnx.defs.get_schema(self.node.op_type)
        name = self.pick(sorted(schema.attributes))
        if name is None:
            return
        attribute = next((a for a in self.node.attribute if a.name == name), None)
        if attribute is None:
            attribute = self.node.attribute.add(name=name, type=int(schema.attributes[name].type))
        match attribute.type:
            case AttributeProto.INT:
                attribute.i = self.pick(ODD_INTEGERS)
            case AttributeProto.FLOAT:
                attribute.f = self.pick(ODD_FLOATS)
            case AttributeProto.INTS:
                attribute.ints[:] = self.spoiled(attribute.ints, ODD_INTEGERS)
            case AttributeProto.FLOATS:
                attribute.floats[:] = self.spoiled(attribute.floats, ODD_FLOATS)
            case AttributeProto.STRING:
                attribute.s = bytes(self.spoiled(attribute.s, b"a.,->\xff"))

    def change_presence_of_attribute(self):
        if attribute := self.pick(self.node.attribute):
            self.node.attribute.remove(attribute)

    def change_operands(self):
        self.node.input[:] = self.spoiled(self.node.input, ["", *self.node.input])

    def change_results(self):
        self.node.output[:] = self.spoiled(self.node.output, ["", "extra"])
        del self.model.graph.output[:]
        self.model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.node.output if name)

    def change_input_shape(self):
        if value := self.pick(self.model.graph.input):
            tensor = value.type.tensor_type
            shape = self.spoiled([dim.dim_value for dim in tensor.shape.dim], [0, 0, 1, 1, 2, 5, 2**62])
            value.type.CopyFrom(helper.make_tensor_type_proto(tensor.elem_type, shape))

    def change_input_types(self):
        chosen = helper.np_dtype_to_tensor_dtype(self.pick(list(NUMPY_DTYPES.values())))
        for value in self.model.graph.input:
            if self.random.random() < 0.7:
                value.type.tensor_type.elem_type = chosen

    def change_weight(self):
        if tensor := self.pick(self.model.graph.initializer):
            array = numpy_helper.to_array(tensor)
            if array.size < 9 and self.random.random() < 0.7:
                odd_values = ODD_INTEGERS if array.dtype.kind in "iub" else ODD_FLOATS
                with np.errstate(all="ignore"):
                    items = np.array(self.spoiled(array.ravel().tolist(), odd_values)).astype(array.dtype)
                array = items.reshape(array.shape) if items.size == array.size else items
            else:
                array = np.resize(array, self.spoiled(array.shape, [0, 1, 2, 5]))
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))

    def change_opset(self):
        self.model.opset_import[0].version = self.random.integers(7, 26)


def compile_and_run(model, optimize):
    module = heddle.compile(model, optimize=optimize)
    shapes = [value.shape for value in module.inputs + module.outputs]
    if all(shape is not None and all(isinstance(size, int) for size in shape) for shape in shapes):
        report = module.report()
        if sum(kernel["bytes"] + kernel["flops"] for kernel in report["kernels"]) < MOST_RUN_BYTES:
            module.run({x.name: np.ones(x.shape, x.dtype) for x in module.inputs}, threads=1)


@pytest.mark.parametrize("op", sorted({case.op for case in CASES}))
def test_a_spoiled_node_is_refused_by_name_or_compiles(op):
    cases = [case for case in CASES if case.op == op]
    for seed in range(MUTANTS_PER_OPERATOR):
        random = np.random.default_rng([seed, *op.encode()])
        model = Mutant(cases[seed % len(cases)].model(), random).model
        try:
            str(graph := heddle.from_onnx(model))
            if seed % 4 == 0:
                compile_and_run(graph, optimize=seed % 8 == 0)
        except heddle.Error as error:
            names_its_cause = re.match(rf'{op} "node"|input "x|the model has no outputs', str(error))
            assert names_its_cause, f"{error}\n{onnx.printer.to_text(model)}"
