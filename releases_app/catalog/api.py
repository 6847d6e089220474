from ninja import Router

from releases_app.catalog import repository_api

router = Router(tags=["charts"])
router.add_router("/repositories", repository_api.router)
