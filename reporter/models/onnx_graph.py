"""The facts in an ONNX graph that onnxruntime does not expose: classes, categories and structure.

Only the required fields of onnx.proto are declared, so the `onnx` package is not a dependency.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

# Each field is (name, number, type). A trailing "*" marks a repeated field.
_SCHEMA = {
    "Model": [("producer_version", 3, "string"), ("graph", 7, "Graph"), ("opsets", 8, "Opset*")],
    "Opset": [("domain", 1, "string"), ("version", 2, "int64")],
    "Graph": [("nodes", 1, "Node*"), ("initializers", 5, "Tensor*")],
    "Node": [
        ("inputs", 1, "string*"),
        ("outputs", 2, "string*"),
        ("op_type", 4, "string"),
        ("attributes", 5, "Attribute*"),
    ],
    "Attribute": [
        ("name", 1, "string"),
        ("text", 4, "bytes"),
        ("tensor", 5, "Tensor"),
        ("ints", 8, "int64*"),
        ("strings", 9, "bytes*"),
    ],
    "Tensor": [
        ("data_type", 2, "int32"),
        ("float_data", 4, "float*"),
        ("int32_data", 5, "int32*"),
        ("string_data", 6, "bytes*"),
        ("int64_data", 7, "int64*"),
        ("name", 8, "string"),
        ("raw_data", 9, "bytes"),
        ("external_data", 13, "Entry*"),
    ],
    "Entry": [("key", 1, "string"), ("value", 2, "string")],
}
_RAW_DTYPES = {1: "<f4", 6: "<i4", 7: "<i8"}
"""By the `data_type` of a tensor."""
_VALUE_PRESERVING_OPERATORS = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_INDEXING_OPERATORS = ("ArrayFeatureExtractor", "Gather")
_ENCODER_OPERATORS = ("OneHotEncoder", "CategoryMapper", "LabelEncoder")


class OnnxGraph:
    """The top-level graph of a serialized model. Empty `content` gives a graph without nodes."""

    def __init__(self, content: bytes) -> None:
        model = _build_model_class().FromString(content)
        self.producer_version: str = model.producer_version
        self.opsets = {opset.domain or "ai.onnx": opset.version for opset in model.opsets}
        self._nodes = list(model.graph.nodes)
        self._node_by_output = {name: node for node in self._nodes for name in node.outputs}
        self._constants = {tensor.name: tensor for tensor in model.graph.initializers}
        for node in self._nodes:
            if node.op_type == "Constant" and node.attributes and node.outputs:
                self._constants[node.outputs[0]] = node.attributes[0].tensor

    @property
    def operators(self) -> list[str]:
        """The distinct operator types, in order of execution."""
        return list(dict.fromkeys(node.op_type for node in self._nodes))

    def list_external_files(self) -> list[str]:
        """Return the relative paths of the files that hold weights."""
        entries = [entry for tensor in self._constants.values() for entry in tensor.external_data]
        return sorted({entry.value for entry in entries if entry.key == "location"})

    def has_sigmoid_output(self, output_name: str) -> bool:
        """Return whether `output_name` is the result of the logistic function."""
        node = self._find_source_node(output_name)
        return node is not None and (
            node.op_type == "Sigmoid" or any(item.text == b"LOGISTIC" for item in node.attributes)
        )

    def find_class_labels(self, output_name: str) -> list[Any]:
        """Return the classes of a label or ZipMap output in score order; empty if unknown."""
        node = self._find_source_node(output_name)
        if node is None:
            return []
        if node.op_type in _INDEXING_OPERATORS:
            return self._read_constant(node.inputs[0])
        return _read_list_attribute(node, ("classlabels_",))

    def find_categories(self, input_columns: Mapping[str, list[str]]) -> dict[str, list[Any]]:
        """Return the categories of each column that reaches an encoder.

        `input_columns` maps each input of the graph to the names of its columns.
        """
        columns_by_tensor = dict(input_columns)
        categories = {}
        for node in self._nodes:
            inputs = [columns_by_tensor.get(name, []) for name in node.inputs]
            columns_by_tensor.update(
                zip(node.outputs, self._trace_columns(node, inputs), strict=False)
            )
            if node.op_type in _ENCODER_OPERATORS and len(inputs[0]) == 1:
                values = _read_list_attribute(node, ("cats_", "keys_"))
                # A string imputer is an encoder of the missing value alone.
                if len(values) > 1:
                    categories[inputs[0][0]] = values
        return categories

    def _trace_columns(self, node: Any, inputs: list[list[str]]) -> Iterator[list[str]]:
        """Yield the columns in each output of `node`, if it only rearranges or imputes `inputs`."""
        if node.op_type in _VALUE_PRESERVING_OPERATORS:
            yield inputs[0]
        elif node.op_type == "Where":
            yield inputs[1] or inputs[2]
        elif node.op_type == "Concat" and all(inputs):
            yield [column for columns in inputs for column in columns]
        elif node.op_type == "Split" and len(node.outputs) == len(inputs[0]):
            yield from ([column] for column in inputs[0])
        elif node.op_type in _INDEXING_OPERATORS and inputs[0]:
            indices = self._read_constant(node.inputs[1])
            if all(index in range(len(inputs[0])) for index in indices):
                yield [inputs[0][index] for index in indices]

    def _find_source_node(self, tensor_name: str) -> Any:
        """Return the node that computes the values of `tensor_name`, or None."""
        node = self._node_by_output.get(tensor_name)
        while node is not None and node.op_type in _VALUE_PRESERVING_OPERATORS:
            node = self._node_by_output.get(node.inputs[0])
        return node

    def _read_constant(self, tensor_name: str) -> list[Any]:
        tensor = self._constants.get(tensor_name)
        if tensor is None:
            return []
        if tensor.raw_data and tensor.data_type in _RAW_DTYPES:
            return list(np.frombuffer(tensor.raw_data, _RAW_DTYPES[tensor.data_type]).tolist())
        numbers = [*tensor.int32_data, *tensor.int64_data, *tensor.float_data]
        return numbers or [value.decode() for value in tensor.string_data]


def _read_list_attribute(node: Any, name_prefixes: tuple[str, ...]) -> list[Any]:
    """Return the strings, or else the integers, in the attributes that match `name_prefixes`."""
    attributes = [item for item in node.attributes if item.name.startswith(name_prefixes)]
    strings = [value.decode() for attribute in attributes for value in attribute.strings]
    return strings or [value for attribute in attributes for value in attribute.ints]


@cache
def _build_model_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field_class = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="onnx_subset.proto")
    for message_name, fields in _SCHEMA.items():
        message = schema.message_type.add(name=message_name)
        for name, number, declaration in fields:
            type_name = declaration.removesuffix("*")
            label = "LABEL_OPTIONAL" if type_name == declaration else "LABEL_REPEATED"
            field = message.field.add(name=name, number=number, label=label)
            if type_name in _SCHEMA:
                field.type, field.type_name = field_class.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = field_class.Type.Value(f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
