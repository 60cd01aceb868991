"""Layouts as public data sets have them: first healthy, then with a fault put in."""

import hashlib
import os

import nibabel
import numpy as np
import pytest
from scan.support import (
    LOSSY,
    ODD,
    RAGGED,
    RANGE,
    UNPAIRED,
    UNREADABLE,
    any_size,
    class_map,
    cut,
    encoded,
    mask,
    npy,
    npz,
    photo,
    pixels,
    scan,
    turned,
    write,
)


@pytest.mark.parametrize(
    ("image", "target"),
    [
        ("images/{n}.jpg", "masks/{n}.png"),
        ("img_dir/train/{n}.jpg", "ann_dir/train/{n}.png"),
        ("images/training/ADE_train_{n}.jpg", "annotations/training/ADE_train_{n}.png"),
        ("train/{n}_x.png", "trainannot/{n}_x.png"),
        ("train_images/{n}.jpg", "train_masks/{n}_mask.gif"),
        ("Training_Input/ISIC_{n}.jpg", "Training_GroundTruth/ISIC_{n}_segmentation.png"),
        ("training/images/{n}_training.tif", "training/1st_manual/{n}_manual1.gif"),
        ("data/{n}_sat.jpg", "data/{n}_mask.png"),
        ("data/image_{n}.png", "data/mask_{n}.png"),
        ("data/img{n}.png", "data/seg{n}.png"),
        ("data/{n}.jpg", "data/{n}.png"),
        ("data/{n}.png", "data/{n}_L.png"),
        ("cases/case_{n}/image.png", "cases/case_{n}/mask.png"),
        ("stage1/{n}/images/{n}.png", "stage1/{n}/masks/nucleus.png"),
        ("A/{n}.jpg", "B/{n}.png"),
        ("images/Abyssinian_{n}.jpg", "annotations/trimaps/Abyssinian_{n}.png"),
        ("Bilder/{n}.JPG", "Masken/{n}.PNG"),
        ("image_2/um_{n}.png", "gt_image_2/um_road_{n}.png"),
        ("JPEGImages/480p/bear/{n}.jpg", "Annotations/480p/bear/{n}.png"),
        (
            "leftImg8bit/val/ulm/ulm_{n}_leftImg8bit.png",
            "gtFine/val/ulm/ulm_{n}_gtFine_labelIds.png",
        ),
    ],
)
def test_images_and_masks(image, target):
    images, masks = ([name.format(n=f"{i:03d}") for i in range(20)] for name in (image, target))
    for number in range(20):
        photo(images[number], any_size(number))
        mask(masks[number], any_size(number))
    healthy = scan(classes=3)
    healthy.assert_healthy()
    assert "20 pairs" in healthy.prose

    mask(masks[3], (20, 20))
    mask(masks[5], any_size(5), ids=(1, 7, 255))
    os.remove(masks[8])
    os.remove(images[11])
    expected = {UNPAIRED: [masks[3], images[8], masks[11]], RANGE: [masks[5]]}
    scan(classes=3).assert_flags(expected)


def test_two_paths_are_paired_with_each_other():
    for number in range(8):
        photo(f"a/images/{number}.jpg")
        mask(f"a/masks/{number}.png", (24, 30 if number == 2 else 32))
    scan("a/images", "a/masks/").assert_flags({UNPAIRED: ["a/masks/2.png"]})
    scan("a/masks", classes=2).assert_flags(
        {RANGE: [f"a/masks/{n}.png" for n in range(8)], ODD: ["a/masks/2.png"]}
    )


def test_a_test_split_needs_no_masks_and_may_have_its_own_size():
    for number in range(30):
        photo(f"train/images/{number}.png")
        mask(f"train/masks/{number}.png")
    for number in range(4):
        photo(f"test/images/{number}.png", (40, 40))
    scan().assert_healthy()
    photo("test/images/1.png", (40, 40), channels=1)
    scan().assert_flags({ODD: ["test/images/1.png"]})


def test_a_split_too_small_for_a_norm_borrows_that_of_the_largest():
    for split, count in (("train", 20), ("val", 4)):
        for number in range(count):
            photo(f"{split}/{number}.png")
    odd = photo("val/2.png", (30, 30))
    scan().assert_flags({ODD: [odd]})


def test_an_odd_image_is_named_and_its_mask_is_not():
    for number in range(12):
        size = (40, 40) if number == 4 else (24, 32)
        photo(f"images/{number}.png", size)
        mask(f"masks/{number}.png", size)
    scan().assert_flags({ODD: ["images/4.png"]})


def test_a_colour_mask_among_grey_ones():
    for number in range(12):
        photo(f"images/{number}.jpg")
        mask(f"masks/{number}.png")
    write("masks/7.png", encoded(np.stack([class_map()] * 3, -1), ".png"))
    scan(classes=3).assert_flags({ODD: ["masks/7.png"]})


def test_colour_masks_are_not_called_checked():
    colours = np.array([[0, 0, 0], [255, 0, 0], [0, 128, 64]], np.uint8)
    for number in range(6):
        photo(f"images/{number}.jpg")
        write(f"labels/{number}.png", encoded(colours[class_map()], ".png"))
    scanned = scan(classes=3)
    scanned.assert_healthy()
    assert "has colours and no ids" in scanned.prose


def test_masks_that_are_all_jpeg_or_jpeg_under_another_name():
    for number in range(6):
        photo(f"one/images/{number}.jpg")
        mask(f"one/masks/{number}.jpg", ids=(255,))
        photo(f"two/images/{number}.jpg")
        mask(f"two/masks/{number}.png")
    write("two/masks/4.png", encoded(class_map(ids=(1, 2)), ".jpg"))
    scan().assert_flags({LOSSY: [*(f"one/masks/{n}.jpg" for n in range(6)), "two/masks/4.png"]})
    assert scan("one", classes=2).report.verdict == "faulty"


@pytest.mark.parametrize(
    "classes",
    [
        ("with_mask", "without_mask"),
        ("mask", "no_mask"),
        ("mask", "face"),
        ("bus", "car", "train"),
        ("apple", "image", "label", "mask", "pear", "plum", "quince", "train", "yam"),
    ],
)
def test_classes_may_be_named_like_parts(classes):
    for at, name in enumerate(classes):
        for number in range(10 + at):
            photo(f"{name}/{number}.jpg", any_size(number + 3 * at))
    scan(classes=len(classes)).assert_healthy()
    odd = photo(f"{classes[-1]}/3.jpg", channels=1)
    scan().assert_flags({ODD: [odd]})


def test_a_class_that_is_all_grey_is_odd_but_a_folder_of_previews_is_not():
    for name in ("ant", "bee", "cat", "dog", "eel", "fox"):
        for number in range(6):
            photo(f"data/{name}/{name}{number}.jpg", channels=1 if name == "eel" else 3)
    photo("docs/confusion.png", (90, 90), channels=4)
    photo("cover.png", (70, 90), channels=4)
    scan().assert_flags({ODD: [f"data/eel/eel{number}.jpg" for number in range(6)]})


def test_more_class_folders_than_classes():
    for name in ("cat", "dog", "unsorted"):
        for number in range(2):
            photo(f"{name}/{number}.jpg")
    scan(classes=2).assert_flags({RANGE: ["unsorted/0.jpg", "unsorted/1.jpg"]})


def test_two_data_sets_under_one_folder_are_judged_apart():
    for name in "abc":
        for number in range(20):
            photo(f"cifar/train/{name}/{number}.png", (32, 32))
        for number in range(3):
            photo(f"mnist/train/{name}/{number}.png", (28, 28), channels=1)
    scan().assert_healthy()


def test_each_video_may_have_its_own_size():
    for video in range(8):
        for frame in range(6):
            photo(f"video_{video}/{frame:05d}.jpg", (24, 32) if video else (36, 48))
    scan().assert_healthy()
    odd = photo("video_0/00002.jpg", (24, 32))
    scan().assert_flags({ODD: [odd]})


def test_a_phone_held_upright_makes_no_odd_size():
    for number in range(20):
        photo(f"IMG_{number}.jpg", exif=turned(6 if number < 2 else 1))
    scan().assert_healthy()


def test_targets_at_another_scale_and_depth_maps():
    for number in range(12):
        height, width = any_size(number)
        photo(f"sr/LR/{number}.png", (height, width))
        photo(f"sr/HR/{number}.png", (2 * height, 2 * width))
        photo(f"rgbd/rgb/{number}.png")
        depth = pixels(channels=1).astype(np.uint16) * 200
        write(f"rgbd/depth/{number}.png", encoded(depth, ".png"))
        mask(f"rgbd/labels/{number}.png")
    scan(classes=3).assert_healthy()
    os.remove("sr/HR/5.png")
    scan().assert_flags({UNPAIRED: ["sr/LR/5.png"]})


def test_only_defects_have_masks():
    for kind, count in (("train/good", 12), ("test/good", 4), ("test/crack", 9), ("test/hole", 9)):
        for number in range(count):
            photo(f"bottle/{kind}/{number:03d}.png")
            if "good" not in kind:
                mask(f"bottle/ground_truth/{kind[5:]}/{number:03d}_mask.png", ids=(255,))
    scanned = scan(classes=2)
    scanned.assert_healthy()
    assert "18 pairs" in scanned.prose


def test_train_ids_are_held_to_the_classes_and_label_ids_are_not():
    for number in range(6):
        photo(f"leftImg8bit/train/ulm/ulm_{number}_leftImg8bit.png")
        stem = f"gtFine/train/ulm/ulm_{number}_gtFine"
        mask(f"{stem}_labelIds.png", ids=(7, 26, 33))
        mask(f"{stem}_labelTrainIds.png", ids=(13, 19 if number == 4 else 18, 255))
    scanned = scan(classes=19)
    scanned.assert_flags({RANGE: ["gtFine/train/ulm/ulm_4_gtFine_labelTrainIds.png"]})
    assert "seem to count other classes" in scanned.prose


def volume(name, values):
    write(name, b"")
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), name)
    return name


def test_nnunet():
    write("Dataset001/dataset.json", {"labels": {"background": 0, "organ": 1, "tumour": 2}})
    for number in range(12):
        shape = (16, 16, 5 + number)
        for channel in range(2):
            volume(f"Dataset001/imagesTr/c_{number:03d}_000{channel}.nii.gz", np.ones(shape, "f4"))
        volume(f"Dataset001/labelsTr/c_{number:03d}.nii.gz", np.full(shape, number % 3, "u1"))
    for channel in range(2):
        volume(f"Dataset001/imagesTs/c_100_000{channel}.nii.gz", np.ones((16, 16, 9), "f4"))
    scan().assert_healthy()

    labels = "Dataset001/labelsTr/c_{:03d}.nii.gz".format
    volume(labels(1), np.zeros((16, 16, 7), "u1"))
    volume(labels(2), np.full((16, 16, 7), 3, "u1"))
    os.remove("Dataset001/imagesTr/c_005_0001.nii.gz")
    truncated = cut("Dataset001/imagesTr/c_007_0000.nii.gz", 0.9)
    expected = {UNPAIRED: [labels(1), labels(5)], RANGE: [labels(2)], UNREADABLE: [truncated]}
    scan().assert_flags(expected)


def test_a_folder_for_each_patient():
    for number in range(8):
        stem, shape = f"BraTS_{number:03d}/BraTS_{number:03d}", (12, 12, 8)
        for modality in ("t1", "t1ce", "t2", "flair"):
            volume(f"{stem}_{modality}.nii", np.ones(shape, "i2"))
        volume(f"{stem}_seg.nii", np.full(shape, 4 if number == 6 else 2, "u1"))
    scan().assert_healthy()
    os.remove("BraTS_002/BraTS_002_flair.nii")
    expected = {RANGE: ["BraTS_006/BraTS_006_seg.nii"], UNPAIRED: ["BraTS_002/BraTS_002_seg.nii"]}
    scan(classes=4).assert_flags(expected)


@pytest.mark.parametrize(
    ("image", "label", "names"),
    [
        ("train/images/{}.jpg", "train/labels/{}.txt", ("data.yaml", "names:\n  0: a\n  1: b\n")),
        ("images/{}.PNG", "labels/{}.txt", ("dataset.yml", "\ufefftrain: images\r\nnc: 2\r\n")),
        ("obj/{}.jpg", "obj/{}.txt", ("obj/classes.txt", "a\nb\n\n")),
        ("obj_train_data/{}.jpg", "obj_train_data/{}.txt", ("obj.names", "a\nb")),
    ],
)
def test_yolo(image, label, names):
    write(*names)
    write("README.roboflow.txt", "Exported with 12 images.\n")
    write("train.txt", "".join(f"./{image.format(n)}\n" for n in range(12)))
    for number in range(12):
        photo(image.format(number), any_size(number))
        polygon = "1 0.1 0.1 0.5 0.1 0.5 0.5\n"
        if number != 3:
            write(label.format(number), "" if number == 4 else "0 0.5 0.5 0.2 0.2\n" + polygon)
    scan().assert_healthy()

    beyond = write(label.format(5), "2 0.5 0.5 0.2 0.2\n")
    short = write(label.format(6), "1 0.5 0.5 0.2\n")
    named = write(label.format(8), "cat 0.5 0.5 0.2 0.2\n")
    os.remove(image.format(7))
    expected = {RANGE: [beyond], ODD: [short], UNREADABLE: [named], UNPAIRED: [label.format(7)]}
    scan().assert_flags(expected)


def voc_xml(size, name="cat"):
    sizes = f"<width>{size[1]}</width><height>{size[0]}</height>"
    return f"<annotation><size>{sizes}</size><object><name>{name}</name></object></annotation>"


def test_voc_needs_masks_only_for_the_listed_images():
    for number in range(20):
        photo(f"JPEGImages/{number}.jpg", any_size(number))
        write(f"Annotations/{number}.xml", voc_xml(any_size(number)))
        if number < 18:
            mask(f"SegmentationClass/{number}.png", any_size(number))
            mask(f"SegmentationObject/{number}.png", any_size(number), ids=(1, 40))
    write("ImageSets/Segmentation/train.txt", "\n".join(map(str, range(18))))
    write("ImageSets/Main/cat_train.txt", "".join(f"{n} -1\n" for n in range(20)))
    scan(classes=3).assert_healthy()

    os.remove("SegmentationClass/2.png")
    os.remove("Annotations/4.xml")
    expected = {UNPAIRED: ["JPEGImages/2.jpg", "JPEGImages/4.jpg"]}
    expected |= {UNREADABLE: [cut("Annotations/6.xml")]}
    scan(classes=3).assert_flags(expected)


def test_voc_side_by_side_with_a_misspelt_class():
    for number in range(12):
        photo(f"train/{number}.jpg")
        name = "dgo" if number == 5 else ("cat", "dog")[number % 2]
        write(f"train/{number}.xml", voc_xml((24, 32), name))
    scan().assert_healthy()
    scan(classes=2).assert_flags({RANGE: ["train/5.xml"]})


def test_sidecar_annotations_and_captions():
    for number in range(12):
        photo(f"boxes/photo_{number}.jpg")
        write(f"boxes/photo_{number}.json", {"objects": [{"category_id": number % 3}]})
        photo(f"captions/{number}.jpg")
        write(f"captions/{number}.txt", "a cat on a mat")
        photo(f"labelme/{number}.jpg")
        write(f"labelme/{number}.json", {"imageHeight": 24, "imageWidth": 32, "shapes": []})
    scan(classes=3).assert_healthy()

    write("boxes/photo_4.json", {"objects": [{"category_id": 89}]})
    os.remove("captions/7.txt")
    write("labelme/1.json", {"imageHeight": 32, "imageWidth": 24, "shapes": []})
    expected = {RANGE: ["boxes/photo_4.json"], UNPAIRED: ["captions/7.jpg", "labelme/1.json"]}
    expected |= {UNREADABLE: [cut("labelme/2.json")]}
    scan(classes=3).assert_flags(expected)


def test_features_and_frame_labels_in_parallel_folders():
    for number in range(15):
        npy(f"features/utt{number}.npy", np.zeros((30 + number, 13), "f4"))
        npy(f"labels/utt{number}.npy", np.arange(30 + number) % 4)
    npy("features/mean.npy", np.zeros(13))
    scan(classes=4).assert_healthy()
    npy("labels/utt3.npy", np.zeros(32, int))
    npy("labels/utt9.npy", np.full(39, 4))
    scan(classes=4).assert_flags({UNPAIRED: ["labels/utt3.npy"], RANGE: ["labels/utt9.npy"]})


def test_whole_sets_in_a_few_arrays():
    for split, count in (("train", 200), ("val", 40), ("test", 50)):
        npy(f"X_{split}.npy", np.zeros((count, 8, 8), "f4"))
        npy(f"y_{split}.npy", np.arange(count) % 5)
    npz("all.npz", x_train=np.zeros((60, 4)), y_train=np.zeros(60), x_test=np.zeros((58, 4)))
    scan(classes=5).assert_healthy()
    npy("y_val.npy", np.arange(39) % 5)
    npz("all.npz", x_train=np.zeros((60, 4)), y_train=np.zeros(59), x_test=np.zeros((58, 4)))
    scan(classes=5).assert_flags({UNPAIRED: ["y_val.npy", "all.npz#y_train"]})


def test_the_last_shard_may_be_short_and_no_other():
    for number in range(12):
        rows = 7 if number == 11 else 16
        npz(f"shard_{number}.npz", images=np.zeros((rows, 8, 8, 3)), labels=np.zeros(rows, int))
    scan().assert_healthy()
    npz("shard_4.npz", images=np.zeros((16, 8, 8, 3)), labels=np.zeros(15, int))
    scan().assert_flags({UNPAIRED: ["shard_4.npz#labels"]})


def test_token_ids_cut_to_a_limit():
    for number in range(60):
        npy(f"tokens/doc_{number}.npy", np.arange(64 if number > 9 else 20 + number))
    scan(classes=100).assert_healthy()
    npy("tokens/doc_30.npy", np.arange(64) + 40)
    scan(classes=100).assert_flags({RANGE: ["tokens/doc_30.npy"]})


def test_bands_and_views_are_judged_apart():
    for scene in range(6):
        for band in ("B02", "B03", "B04", "B08", "B11"):
            photo(f"sat/scene{scene}/{band}.tif", (12, 12) if band == "B11" else (24, 24), 1)
        for view in ("front", "back", "left", "right", "top", "thermal"):
            photo(f"rig/{view}/{scene}.png", channels=1 if view == "thermal" else 3)
    scan().assert_healthy()
    odd = photo("sat/scene2/B03.tif", (12, 12), 1)
    scan().assert_flags({ODD: [odd]})


def test_photos_on_white_are_no_masks():
    values = np.full((64, 64, 3), 255, np.uint8)
    values[20:40, 20:40] = pixels((20, 20))
    for name in ("bottle", "label", "mask"):
        for number in range(6):
            write(f"{name}/{number}.jpg", encoded(values, ".jpg"))
    scan().assert_healthy()


def test_a_mask_with_255_for_1():
    for number in range(10):
        photo(f"images/{number}.jpg")
        mask(f"masks/{number}.png", ids=(255 if number == 4 else 1,))
    scan(classes=2).assert_flags({RANGE: ["masks/4.png"]})
    mask("masks/5.png", ids=(1, 255))
    scan(classes=2).assert_healthy()


def test_any_number_of_boxes_and_points():
    for number in range(30):
        count = 0 if number == 7 else 1 if number % 9 else 3
        boxes = np.zeros((count, 4), "f4") if count else np.array([])
        npz(f"a/{number}.npz", image=pixels(), boxes=boxes, labels=np.array([1] * count))
        photo(f"b/images/{number}.jpg")
        npy(f"b/annotations/{number}.npy", np.full((3 + number, 2), 20))
    scan(classes=3).assert_healthy()


def test_masks_are_told_from_images_among_hundreds_of_hashed_names():
    stems = [hashlib.md5(b"%d" % number).hexdigest() for number in range(220)]
    for stem in stems:
        photo(f"{stem}.jpg", (8, 8))
        mask(f"{stem}_mask.png", (8, 8))
    write("README.txt", "Hashed names.")
    os.remove(f"{stems[0]}.jpg")
    scan().assert_flags({UNPAIRED: [f"{stems[0]}_mask.png"]})


def test_a_set_that_is_in_large_part_grey():
    names = [photo(f"{number}.jpg", channels=1 if number < 8 else 3) for number in range(20)]
    scanned = scan()
    scanned.assert_flags({RAGGED: names[:8]})
    assert "mixes 12 RGB and 8 grey samples" in scanned.prose


@pytest.mark.parametrize("folder", ["panoptic", "instances"])
def test_colour_targets_are_not_taken_for_the_inputs(folder):
    for number in range(12):
        photo(f"train/images/street{number}.jpg")
        mask(f"train/v2/labels/street{number}.png")
        write(
            f"train/v2/{folder}/street{number}.png", encoded(np.dstack([class_map()] * 3), ".png")
        )
    scan().assert_healthy()
    os.remove("train/images/street5.jpg")
    lone = ["train/v2/labels/street5.png", f"train/v2/{folder}/street5.png"]
    scan().assert_flags({UNPAIRED: lone})


def test_a_split_of_one_file_is_paired():
    for split, count in (("train", 6), ("val", 1)):
        for number in range(count):
            stem = f"{split}/ulm/ulm_{number:06d}_{len(split):06d}"
            photo(f"leftImg8bit/{stem}_leftImg8bit.png")
            small = mask(f"gtFine/{stem}_gtFine_labelIds.png", (24, 32 if count > 1 else 20))
    scan().assert_flags({UNPAIRED: [small]})


def test_class_folders_of_one_photo_each():
    names = [photo(f"{name}/0.jpg") for name in ("ant", "bee", "fly", "gnat", "moth")]
    scanned = scan(classes=3)
    scanned.assert_flags({RANGE: names[3:]})
    assert scanned.report.data[0].class_names == ("ant", "bee", "fly", "gnat", "moth")


@pytest.mark.parametrize(
    ("in_val", "lone"),
    [
        ("ant bee cat dog", None),
        ("ant bee cat", None),  # no id moves
        ("eel fox gnu", None),  # other classes, as in few-shot learning
        ("ant cat dog", "train/bee"),
        ("ant bee cat dog eel", "val/eel"),
        ("ant Bee cat dog", "val/Bee"),
    ],
)
def test_class_folders_that_differ_between_splits(in_val, lone):
    for split, names in (("train", "ant bee cat dog"), ("val", in_val)):
        for name in names.split():
            photo(f"{split}/{name}/0.jpg")
            photo(f"{split}/{name}/1.jpg")
    scan().assert_flags({UNPAIRED: [f"{lone}/0.jpg", f"{lone}/1.jpg"]} if lone else {})
