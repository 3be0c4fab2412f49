"""Unordered content in, planned text out, each sentence traced to its content.

Importing the package registers its models with the Auto classes, and the "plan-generation" task with `pipeline`.
"""

from importlib import metadata

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from .augmentation import ClaimDetector, ClaimGenerator, ConceptExpander
from .baselines.planners import BaselinePlanner, BaselinePlannerConfig, BaselinePlannerProcessor
from .baselines.prompting import Prompt
from .content import ContentItem, InputError, Outline
from .hub.pinned_backbones import clamp_hub_timeouts
from .models.dyploc.collator import DyplocCollator
from .models.dyploc.configuration_dyploc import DyplocConfig
from .models.dyploc.modeling_dyploc import DyplocForConditionalGeneration
from .models.dyploc.processing_dyploc import DyplocProcessor
from .models.ggp.collator import GGPCollator
from .models.ggp.configuration_ggp import GGPConfig
from .models.ggp.modeling_ggp import GGPPlannerModel
from .models.ggp.processing_ggp import GGPProcessor
from .pipelines.loading import AnyModel
from .pipelines.plan_generation import TASK, PlanGenerationPipeline
from .result import Result
from .shipped import CHECKPOINTS, DEFAULT_CHECKPOINT, checkpoint
from .views.page import show

__version__ = metadata.version("hf_plangen")
__all__ = [
    "ClaimDetector",
    "ClaimGenerator",
    "ConceptExpander",
    "ContentItem",
    "DyplocCollator",
    "DyplocConfig",
    "DyplocForConditionalGeneration",
    "DyplocProcessor",
    "GGPCollator",
    "GGPConfig",
    "GGPPlannerModel",
    "GGPProcessor",
    "InputError",
    "Outline",
    "PlanGenerationPipeline",
    "Prompt",
    "Result",
    "checkpoint",
    "show",
]

clamp_hub_timeouts()
AutoConfig.register(DyplocConfig.model_type, DyplocConfig)
AutoModel.register(DyplocConfig, DyplocForConditionalGeneration)
AutoModelForSeq2SeqLM.register(DyplocConfig, DyplocForConditionalGeneration)
AutoProcessor.register(DyplocConfig, DyplocProcessor)
AutoConfig.register(GGPConfig.model_type, GGPConfig)
AutoModel.register(GGPConfig, GGPPlannerModel)
AutoProcessor.register(GGPConfig, GGPProcessor)
AutoConfig.register(BaselinePlannerConfig.model_type, BaselinePlannerConfig)
AutoModel.register(BaselinePlannerConfig, BaselinePlanner)
AutoProcessor.register(BaselinePlannerConfig, BaselinePlannerProcessor)
PIPELINE_REGISTRY.register_pipeline(
    TASK,
    pipeline_class=PlanGenerationPipeline,
    pt_model=AnyModel,
    default={"model": (str(CHECKPOINTS / DEFAULT_CHECKPOINT), None)},
    type="text",
)
