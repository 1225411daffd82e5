def test_text_shows_the_population_and_counts_the_subjects(pen_fit):
    text = str(pen_fit)
    assert "The data are synthetic" in text
    assert f"{pen_fit.summary().loc['sigma', 'mean']:.2f}" in text
    assert "a[17]" not in text
    assert "a for each of 21 levels of Participant" in text
    assert all(prior in text for prior in pen_fit.priors)


def test_users_text_stays_text_in_a_notebook(made_up, study):
    data = study.assign(shape=study["shape"].replace("square", "s<b>old"))
    record = {"name": "<i>mine", "problems": ("<u>bad",)}
    fit = made_up("y ~ shape  # <s>old", data, record=record)
    page = fit._repr_html_()
    for markup in ("<b>old", "<i>mine", "<u>bad", "<s>old"):
        assert markup not in page
        assert markup.replace("<", "&lt;").replace(">", "&gt;") in page
    assert "synthetic" not in page
