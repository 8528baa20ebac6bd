import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from archwright.exporting.errors import ExportError
from archwright.workers.tasks.model import ExportSpec
from tests.helpers.workspace import get_environment_without

pytestmark = pytest.mark.slow


def export_module(module, output_directory):
    from archwright.exporting.onnx import write_graphs  # Importing the ONNX libraries would slow down collection.

    def get_export_specs(model, batch_size):
        return {"model": ExportSpec(model, {"inputs": torch.rand(batch_size, 4)}, ("outputs",), ({0: "batch"},))}

    write_graphs(SimpleNamespace(get_export_specs=get_export_specs), module.eval(), output_directory)


class ExportDependentModule(torch.nn.Module):
    def forward(self, inputs):
        return inputs + 1 if torch.compiler.is_exporting() else inputs + 2


class DataDependentModule(torch.nn.Module):
    def forward(self, inputs):
        return inputs if inputs.sum() > 0 else -inputs


@pytest.mark.parametrize(
    ("module", "expected_error"),
    [
        (ExportDependentModule(), r"the exported model\.onnx does not give the model's outputs"),
        (DataDependentModule(), "torch can't export this model: GuardOnDataDependentSymNode"),
    ],
)
def test_write_graphs_rejects_a_model_that_fails_tracing_or_verification(tmp_path, module, expected_error):
    with pytest.raises(ExportError, match=expected_error):
        export_module(module, tmp_path)


def test_onnxruntime_is_imported_with_telemetry_disabled_and_the_environment_is_restored():
    code = """
import os, sys

def print_variable_on_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))

sys.addaudithook(print_variable_on_import)
import archwright.exporting.onnx
print(os.environ.get("ORT_DISABLE_TELEMETRY"))
"""
    environment = get_environment_without("ORT_DISABLE_TELEMETRY")
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "1\nNone\n"
