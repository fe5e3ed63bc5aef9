"""A pod's claims, and what about them keeps it from every node."""

from pgsched.model.cluster import Model, Topic
from pgsched.model.pods import ClaimUse, Pod
from pgsched.model.volumes import StorageClass, Volume, VolumeClaim
from pgsched.model.waits import Code, Wait


def claims_of(model: Model, pod: Pod) -> list[VolumeClaim]:
    """Those that exist, each once."""
    claims = model.all(VolumeClaim)
    keys = {f"{pod.namespace}/{use.name}": None for use in pod.claims}
    return [claims[key] for key in keys if key in claims]


def topics_of(model: Model, pod: Pod) -> list[Topic]:
    """The rows that say whether the claims can be used."""
    topics: list[Topic] = [(VolumeClaim, f"{pod.namespace}/{use.name}") for use in pod.claims]
    for claim in claims_of(model, pod):
        topics.append((Volume, claim.volume) if claim.volume else (StorageClass, claim.grade.storage_class))
    return topics


def obstacle(model: Model, pod: Pod, *, binding: bool = False) -> Wait | None:
    """With `binding`, a claim that has a volume may still lack the rest of being bound."""
    claims = model.all(VolumeClaim)
    for use in pod.claims:
        claim = claims.get(f"{pod.namespace}/{use.name}")
        if fault := _unusable(claim, use, pod):
            return Wait(Code.VOLUME, use.name, fault)
        assert claim
        if not (binding and claim.volume) and (wait := _unbindable(model, claim, use.name)):
            return wait
    return None


# Tools match on kube-scheduler's phrases, so each sentence starts with its phrase.
def _unusable(claim: VolumeClaim | None, use: ClaimUse, pod: Pod) -> str:
    named = f'persistentvolumeclaim "{use.name}"'
    if claim is None:
        return (
            f"waiting for ephemeral volume controller to create the {named}" if use.ephemeral else f"{named} not found"
        )
    if claim.lost:
        return f'{named} bound to non-existent persistentvolume "{claim.volume}"'
    if claim.terminating:
        return f"{named} is being deleted"
    if claim.invalid:
        return f"{named} cannot be used: {claim.invalid}"
    if use.ephemeral and claim.controller_uid != pod.key:
        return f"PVC {claim.key} was not created for pod {pod.namespace}/{pod.name} (pod is not owner)"
    return ""


def _unbindable(model: Model, claim: VolumeClaim, name: str) -> Wait | None:
    if claim.bound:
        if claim.volume in model.all(Volume):
            return None
        return Wait(Code.VOLUME, name, f'persistentvolume "{claim.volume}" not found, for the claim "{name}"')
    class_name = claim.grade.storage_class
    storage_class = model.all(StorageClass).get(class_name)
    if class_name and not (storage_class or claim.volume):
        detail = f'storageclass.storage.k8s.io "{class_name}" not found, for the claim "{name}"'
        return Wait(Code.VOLUME, class_name, detail)
    if claim.volume or not (storage_class and storage_class.waits_for_consumer):
        return Wait(Code.VOLUME, name, f'pod has unbound immediate PersistentVolumeClaims: "{name}"')
    return None
