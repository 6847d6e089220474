"""Gives every public Service a route. Label another one, and the gateway is rolled out again."""

from modules_app.sdk import Context, Kubernetes, hook

PUBLIC_SERVICES = Kubernetes(
    "services",
    "Service",
    labels={"harbour.test/public": "true"},
    jq_filter=r'"/\(.metadata.namespace)/\(.metadata.name)"',
    keep_full_objects=False,
)


@hook(kubernetes=[PUBLIC_SERVICES])
def run(ctx: Context) -> None:
    routes = [service.filter_result for service in ctx.snapshots["services"]]
    print(f"Routing {', '.join(routes) or 'nothing'}")
    ctx.values.set("gateway.internal.routes", routes)
    ctx.metrics.set("gateway_routes", len(routes))
