"""From the last release's images to today's and back, under load, by the commands of docs/deploy.md."""

from tests.support.compose_cluster import FRONTENDS
from tests.support.hub import SMOL
from tests.support.steady_load import SteadyLoad


def replace_in_turn(stack, services, images, load):
    for name in services:
        image = images.frontend if name in FRONTENDS else images.simulator
        before = stack.container(name).image.id
        stack.change(name, image=image)
        stack.run("up", "--wait", "--no-deps", name)
        assert stack.container(name).image.id != before
        load.wait_for_more(10)


def test_no_request_key_or_stored_response_is_lost_on_the_way_up_or_back(
    open_cluster, images, released_images
):
    # The drain is shorter than the long answers, which must then move between releases.
    options = "--engine sim --sim-step-ms 10 --drain-seconds 0.5"
    with open_cluster(images=released_images, workers=2, WORKER_ARGS=options) as stack:
        stack.up()
        # Built before the load begins.
        assert images.frontend and images.simulator
        with stack.client() as client, SteadyLoad(stack.url, stack.key, SMOL, (5, 20, 100, 400)) as load:

            def store(text):
                response = client.post("/v1/responses", json={"model": SMOL, "input": f"[[[{text}]]]"})
                return response.raise_for_status().json()

            def output_of(stored):
                return client.get(f"/v1/responses/{stored['id']}").raise_for_status().json()["output"]

            old = store("Before.")
            replace_in_turn(stack, [*FRONTENDS, *stack.workers], images, load)
            assert output_of(old) == old["output"]
            new = store("After.")
            # Frontends first again, so that each release's frontends have met the other's workers.
            replace_in_turn(stack, [*FRONTENDS, *stack.workers], released_images, load)
            assert [output_of(old), output_of(new)] == [old["output"], new["output"]]
        assert load.failures == []
        print(f"{load.completed} answers")
