def test_a_pipeline_that_is_started_with_p_is_named_with_its_id(define, neo, runs):
    define("steps: {agree: {question: 'Where to?'}}")
    said = neo("-p", "/mine the cart").stdout
    assert said == f"Started run {runs.json('runs')[0]['id']} (mine): the cart\n"
