"""The standard CMU datasets: where their files are, under the names that CMU-MultimodalSDK gives them."""

from dataclasses import dataclass

HOST = "http://immortal.multicomp.cs.cmu.edu/"
_SDK_DATASETS = (
    "https://raw.githubusercontent.com/CMU-MultiComp-Lab/CMU-MultimodalSDK/"
    "4f2eadcd7e7b9e20e83b868cdad385b41830285c/mmsdk/mmdatasdk/dataset/standard_datasets/"
)
STANDARD_FOLDS = "standard"


@dataclass(frozen=True)
class Recipe:
    """`files` are paths on the host. `visual` and `labels` are keys of it."""

    files: dict[str, str]
    visual: str
    labels: str
    folds_url: str
    folds_sha256: str

    @property
    def modalities(self) -> dict[str, str]:
        return {
            "words": "words",
            "word_vectors": "glove_vectors",
            "visual": self.visual,
            "acoustic": "COVAREP",
        }


RECIPES = {
    "cmu_mosi": Recipe(
        files={
            "words": "CMU-MOSI/language/CMU_MOSI_TimestampedWords.csd",
            "phonemes": "CMU-MOSI/language/CMU_MOSI_TimestampedPhones.csd",
            "glove_vectors": "CMU-MOSI/language/CMU_MOSI_TimestampedWordVectors.csd",
            "FACET_4.1": "CMU-MOSI/visual/CMU_MOSI_Visual_Facet_41.csd",
            "FACET_4.2": "CMU-MOSI/visual/CMU_MOSI_Visual_Facet_42.csd",
            "OpenSmile-emobase2010": "CMU-MOSI/acoustic/CMU_MOSI_OpenSmile_EB10.csd",
            "OpenSMILE": "CMU-MOSI/acoustic/CMU_MOSI_openSMILE_IS09.csd",
            "OpenFace_1": "CMU-MOSI/visual/CMU_MOSI_Visual_OpenFace_1.csd",
            "OpenFace_2": "CMU-MOSI/visual/CMU_MOSI_Visual_OpenFace_2.csd",
            "COVAREP": "CMU-MOSI/acoustic/CMU_MOSI_COVAREP.csd",
            "Opinion Segment Labels": "CMU-MOSI/labels/CMU_MOSI_Opinion_Labels.csd",
        },
        visual="FACET_4.1",
        labels="Opinion Segment Labels",
        folds_url=_SDK_DATASETS + "CMU_MOSI/cmu_mosi_std_folds.py",
        folds_sha256="027ca94558d1f2ac0b30b7a773f2b65439dc437fa42634c41e1fcf635d56127d",
    ),
    "cmu_mosei": Recipe(
        files={
            "words": "CMU-MOSEI/language/CMU_MOSEI_TimestampedWords.csd",
            "phones": "CMU-MOSEI/language/CMU_MOSEI_TimestampedPhones.csd",
            "glove_vectors": "CMU-MOSEI/language/CMU_MOSEI_TimestampedWordVectors.csd",
            "COVAREP": "CMU-MOSEI/acoustic/CMU_MOSEI_COVAREP.csd",
            "OpenFace_2": "CMU-MOSEI/visual/CMU_MOSEI_VisualOpenFace2.csd",
            "FACET 4.2": "CMU-MOSEI/visual/CMU_MOSEI_VisualFacet42.csd",
            "All Labels": "CMU-MOSEI/labels/CMU_MOSEI_Labels.csd",
            "glove_vectors_with_sp": "CMU-MOSEI/language/CMU_MOSEI_TimestampedGloveVectors_with_SP.csd",
        },
        visual="FACET 4.2",
        labels="All Labels",
        folds_url=_SDK_DATASETS + "CMU_MOSEI/cmu_mosei_std_folds.py",
        folds_sha256="4e13a2f538cf02ab56144eb2a91ca48a4024ce64faaae790ab9ff1c3f399b473",
    ),
    "cmu_pom": Recipe(
        files={
            "words": "POM/language/POM_TimestampedWords.csd",
            "phonemes": "POM/language/POM_TimestampedPhones.csd",
            "glove_vectors": "POM/language/POM_TimestampedWordVectors.csd",
            "FACET 4.2": "POM/visual/POM_Facet_42.csd",
            "OpenFace": "POM/visual/POM_OpenFace2.csd",
            "COVAREP": "POM/acoustic/POM_COVAREP.csd",
            "labels": "POM/labels/POM_Labels.csd",
        },
        visual="FACET 4.2",
        labels="labels",
        folds_url=_SDK_DATASETS + "POM/pom_std_folds.py",
        folds_sha256="5b0a736ff3c9ee03c4fe53b9dfc6a7fa5f65a5afa260177ed0f4836cfc6f4621",
    ),
}
