"""Asks the API server who holds a token, and what they may do. Both raise KubeError if it cannot say."""

from kubernetes.client import (
    AuthenticationV1Api,
    AuthorizationV1Api,
    V1ResourceAttributes,
    V1SubjectAccessReview,
    V1SubjectAccessReviewSpec,
    V1TokenReview,
    V1TokenReviewSpec,
    V1UserInfo,
)

from pgsched.kube.client import Client
from pgsched.kube.errors import explained
from pgsched.model.api import Response

_TIMEOUT_S = 5


async def authenticate(client: Client, token: str) -> V1UserInfo | None:
    if not token:
        return None
    question = V1TokenReview(spec=V1TokenReviewSpec(token=token))
    answer = await client.call(lambda api: AuthenticationV1Api(api).create_token_review, question, timeout_s=_TIMEOUT_S)
    if isinstance(answer, Response):
        raise explained(answer, client.server, "create a TokenReview")
    return answer.status.user if answer.status and answer.status.authenticated else None


async def allowed(
    client: Client, user: V1UserInfo, verb: str, resource: str, namespace: str = "", group: str = ""
) -> bool:
    """Without a namespace, it means in all of them. A subresource follows its resource and a slash."""
    resource, _, part = resource.partition("/")
    attributes = V1ResourceAttributes(verb=verb, resource=resource, subresource=part, namespace=namespace, group=group)
    spec = V1SubjectAccessReviewSpec(
        user=user.username, uid=user.uid, groups=user.groups, extra=user.extra, resource_attributes=attributes
    )
    answer = await client.call(
        lambda api: AuthorizationV1Api(api).create_subject_access_review,
        V1SubjectAccessReview(spec=spec),
        timeout_s=_TIMEOUT_S,
    )
    if isinstance(answer, Response):
        raise explained(answer, client.server, "create a SubjectAccessReview")
    return bool(answer.status and answer.status.allowed)
