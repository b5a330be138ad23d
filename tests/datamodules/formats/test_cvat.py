from tests.datamodules.formats.samples import images, refused, said


def export(*shapes):
    pairs = zip("ab", shapes, strict=False)
    body = "".join(f'<image id="0" name="{name}.jpg">{found}</image>' for name, found in pairs)
    return {"annotations.xml": f"<annotations><version>1.1</version>{body}</annotations>"} | images(
        "images/"
    )


def box(label, **attributes):
    inner = "".join(f'<attribute name="{k}">{v}</attribute>' for k, v in attributes.items())
    return f'<box label="{label}" source="manual" occluded="0" xtl="0.5" z_order="0">{inner}</box>'


def test_a_shape_with_an_empty_label_names_none(tmp_path):
    assert said(tmp_path, export(box("cat") + '<polyline label="" points="1,1"/>')) == {
        "a": {"cat"}
    }


def test_attributes_describe_a_shape_unless_they_judge_it(tmp_path):
    files = export(
        box("cat", asleep="true", fur="long"), box("cat", asleep="false", present="false")
    )
    assert said(tmp_path, files) == {"a": {"cat"}, "b": set()}
    files = export(box("cat", false_positive="false"), box("cat", false_positive="true"))
    refused("the field 'false_positive' may say whether the labels hold", tmp_path, files)


def test_a_folder_may_have_a_file_for_each_part_as_datumaro_writes_it(tmp_path):
    files = export(box("cat"))
    files["train.xml"] = files.pop("annotations.xml")
    files["val.xml"] = files["train.xml"].replace("a.jpg", "b.jpg").replace("cat", "dog")
    assert said(tmp_path, files) == {"a": {"cat"}, "b": {"dog"}}
    assert said(tmp_path, {}, part="val") == {"b": {"dog"}}
    rival = {"train (1).xml": files["train.xml"].replace("cat", "dog")}
    refused("gives a other labels than train", tmp_path, rival)
