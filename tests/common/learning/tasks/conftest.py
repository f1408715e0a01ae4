import pytest

from tests.support.tiny_tasks import VECTOR_SIZE, save_backbone


@pytest.fixture(scope="session")
def model_for(tiny_model, tmp_path_factory):
    models = {"features": f"mlp-{VECTOR_SIZE}", "images": save_backbone(tmp_path_factory.mktemp("tiny-resnet"))}
    return lambda task: models.get(task, tiny_model)
