"""Small imitations of published datasets: their files, and what each row of them means.

A meaning is `file label split`, then the span and the caption if there are any. `-` is no label or no split.
"""

import json
from typing import NamedTuple

A, B, C = "aaaaaaaaa-A", "-bbbbbbbb_B", "ccccccccccC"  # shaped like YouTube ids


class Imitation(NamedTuple):
    kind: str
    files: dict[str, str]
    """The annotation files, and their text. The first also stands for the dataset by itself."""
    meanings: list[str]
    unused: tuple[str, ...] = ()
    """Pictures or videos that are no part of the dataset."""
    classes: tuple[str, ...] | None = None


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def something(number, template):
    return {"id": str(number), "label": f"caption {number}", "template": template, "placeholders": ["cup"]}


def activity(subset, *segments):
    annotations = [{"segment": [start, end], "label": label} for start, end, label in segments]
    return {"duration": 9.5, "subset": subset, "url": "https://h.test/v", "annotations": annotations}


def msr_vtt(*videos):
    times = {"url": "https://h.test/v", "start time": 137.5, "end time": 149.5}
    return json.dumps(
        {
            "info": {"year": "2016"},
            "videos": [
                {"category": category, "video_id": f"video{n}", "split": split, "id": n} | times
                for n, category, split in videos
            ],
            "sentences": [{"caption": f"clip {n}", "video_id": f"video{n}", "sen_id": n} for n, *_ in videos],
        }
    )


_KINETICS = "label,youtube_id,time_start,time_end,split,is_cc"
_EPIC = "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,start_frame,stop_frame"
_EPIC_LABELS = f"{_EPIC},narration,verb,verb_class,noun,noun_class,all_nouns,all_noun_classes"
_CHARADES = "id,subject,scene,quality,relevance,verified,script,objects,descriptions,actions,length"
_AUDIOSET = (
    "# Segments csv created Mon Jan  1 00:00:00 2001",
    "# num_ytids=1, num_segs=1, num_unique_labels=2, num_positive_labels=2",
    "# YTID, start_seconds, end_seconds, positive_labels",
)

IMITATIONS = {
    "Kinetics": Imitation(
        "video",
        {
            "annotations/train.csv": lines(
                _KINETICS, f'"air drumming",{A},5,15,train,0', "yoga,not_on_disk,0,10,train,0"
            ),
            "annotations/val.csv": lines(_KINETICS, f"training dog,{B},417,427,val,0"),
            "annotations/test.csv": lines("youtube_id,time_start,time_end,split", f"{C},0,10,test"),
        },
        [
            f"train/{A}_000005_000015.mp4 air drumming train",
            f"val/training_dog/{B}_000417_000427.mp4 training dog val",
            f"test/{C}_000000_000010.mp4 - test",
        ],
        (f"replacement/{A}_000005_000015.mp4",),
    ),
    "UCF101": Imitation(
        "video",
        {
            "ucfTrainTestlist/testlist01.txt": "Sit/v_Sit_g01_c01.avi\r\n",
            "ucfTrainTestlist/trainlist01.txt": "Sit/v_Sit_g08_c01.avi 1\r\nRun/v_Run_g08_c01.avi 2\r\n",
            "ucfTrainTestlist/testlist02.txt": "Sit/v_Sit_g08_c01.avi\r\n",
            "ucfTrainTestlist/trainlist02.txt": "Sit/v_Sit_g01_c01.avi 1\r\n",
            "ucfTrainTestlist/classInd.txt": "1 Sit\r\n2 Run\r\n",
        },
        [
            "UCF-101/Sit/v_Sit_g08_c01.avi Sit train",
            "UCF-101/Run/v_Run_g08_c01.avi Run train",
            "UCF-101/Sit/v_Sit_g01_c01.avi Sit test",
        ],
        classes=("Sit", "Run"),
    ),
    "HMDB51": Imitation(
        "video",
        {
            "testTrainMulti_7030_splits/brush_hair_test_split1.txt": "a_[1]_0.avi 1 \nb_0.avi 2 \nc_0.avi 0 \n",
            "testTrainMulti_7030_splits/run_test_split1.txt": "d(x);_0.avi 1 \n",
            "testTrainMulti_7030_splits/run_test_split2.txt": "d(x);_0.avi 2 \n",
        },
        [
            "hmdb51_org/brush_hair/a_[1]_0.avi brush_hair train",
            "hmdb51_org/brush_hair/b_0.avi brush_hair test",
            "hmdb51_org/run/d(x);_0.avi run train",
        ],
        ("hmdb51_org/brush_hair/c_0.avi",),
    ),
    "Something-Something": Imitation(
        "video",
        {
            "labels/train.json": json.dumps([something(7, "Tilting [something], then stopping")]),
            "labels/validation.json": json.dumps([something(12, "Holding [something]")]),
            "labels/test.json": '[{"id":"3"}]',
            "labels/test-answers.csv": "3;Tilting something, then stopping\n",
            "labels/labels.json": '{"Tilting something, then stopping":"0","Holding something":"1"}',
        },
        [
            "20bn-something-something-v2/7.webm Tilting something, then stopping train caption 7",
            "20bn-something-something-v2/12.webm Holding something val caption 12",
            "20bn-something-something-v2/3.webm Tilting something, then stopping test",
        ],
        classes=("Tilting something, then stopping", "Holding something"),
    ),
    "ActivityNet": Imitation(
        "video",
        {
            "activity_net.v1-3.min.json": json.dumps(
                {
                    "taxonomy": [{"nodeName": "Tango", "nodeId": 1}],
                    "version": "VERSION 1.3",
                    "database": {
                        A: activity("training", (0.5, 2, "Tango"), (3, 4, "Rafting")),
                        B: activity("validation", (1, 2, "Tango")),
                        C: activity("testing"),
                    },
                }
            )
        },
        [
            f"v1-3/train_val/v_{A}.mp4 Tango train 0.5-2",
            f"v1-3/train_val/v_{A}.mp4 Rafting train 3-4",
            f"v1-3/train_val/v_{B}.mkv Tango val 1-2",
            f"v1-3/test/v_{C}.mp4 - test",
        ],
    ),
    "ActivityNet Captions": Imitation(
        "video",
        {
            f"captions/{name}.json": json.dumps(
                {f"v_{id}": {"duration": 9, "timestamps": [[0, 2], [2, 5.5]], "sentences": ["One.", " Two."]}}
            )
            for name, id in (("train", A), ("val_1", B), ("val_2", B))
        },
        [
            f"videos/v_{id}.mp4 - {split} {span}"
            for id, split in ((A, "train"), (B, "val"))
            for span in ("0-2 One.", "2-5.5 Two.")
        ],
    ),
    "EPIC-Kitchens": Imitation(
        "video",
        {
            "annotations/EPIC_100_train.csv": lines(
                _EPIC_LABELS,
                "P01_01_0,P01,P01_01,00:00:01.089,00:00:00.25,00:00:03.50,8,202,open door,open,1,door,3,['door'],[3]",
                "P01_01_1,P01,P01_01,,00:01:04.00,00:01:06.00,3840,3960,grab cup,grab,0,cup,4,['cup'],[4]",
            ),
            "annotations/EPIC_100_test_timestamps.csv": lines(
                _EPIC, "P02_101_0,P02,P02_101,00:00:02.851,00:00:02.00,00:00:03.00,100,150"
            ),
            "annotations/EPIC_100_verb_classes.csv": lines(
                "id,key,instances,category", "0,take,\"['take', 'grab']\",retrieve", "1,open,['open'],access"
            ),
        },
        [
            "P01/videos/P01_01.MP4 open train 0.25-3.5 open door",
            "P01/videos/P01_01.MP4 take train 64-66 grab cup",
            "P02/videos/P02_101.MP4 - test 2-3",
        ],
        classes=("take", "open"),
    ),
    "Charades": Imitation(
        "video",
        {
            "Charades/Charades_v1_train.csv": lines(
                _CHARADES,
                'AB12C,HR43,Kitchen,6,7,Yes,"Cook, then sit.",pan;stove,One.;Two.,c001 11.90 21.20;c000 0.00 12.60,24.8',
                "00123,HR43,Stairs,,,No,Wait.,,One.,,30.1",
            ),
            "Charades/Charades_v1_test.csv": lines(
                _CHARADES, "ZZ9Z9,CP6Y,Hall,5,6,Yes,Sit.,,One.,c001 1.0 2.0,9"
            ),
            "Charades/Charades_v1_classes.txt": "c000 Cooking\nc001 Sitting\n",
        },
        [
            "Charades_v1_480/AB12C.mp4 Cooking+Sitting train Cook, then sit.",
            "Charades_v1_480/00123.mp4 - train Wait.",
            "Charades_v1_480/ZZ9Z9.mp4 Sitting test Sit.",
        ],
        classes=("Cooking", "Sitting"),
    ),
    "VGGSound": Imitation(
        "video",
        {
            "vggsound.csv": lines(
                f"{A},1,people marching,test", f'{B},30,"female speech, woman speaking",train'
            )
        },
        [
            f"video/{A}_000001.mp4 people marching test",
            f"video/{B}_000030.mp4 female speech, woman speaking train",
        ],
    ),
    "VGGSound, by file name": Imitation(
        "video",
        {
            "data/train.csv": f"{A}_000300.mp4,rapping\r\n",
            "data/test.csv": f"{B}_000011.mp4,car passing by\r\n",
        },
        [f"video/{A}_000300.mp4 rapping train", f"video/{B}_000011.mp4 car passing by test"],
    ),
    "AudioSet": Imitation(
        "video",
        {
            "balanced_train_segments.csv": lines(*_AUDIOSET, f'{A}, 30.000, 40.000, "/m/0a,/t/dd1"'),
            "unbalanced_train_segments.csv": lines(*_AUDIOSET, f'{C}, 0.000, 10.000, "/m/0a"'),
            "eval_segments.csv": lines(*_AUDIOSET, f'{B}, 0.000, 10.000, "/t/dd1"'),
            "class_labels_indices.csv": lines(
                "index,mid,display_name", '0,/m/0a,"Speech"', '1,/t/dd1,"Gush"'
            ),
        },
        [
            f"clips/{A}_30.000_40.000.mp4 Gush+Speech train",
            f"clips/{C}_0.000_10.000.mp4 Speech train",
            f"clips/{B}_0.000_10.000.mp4 Gush test",
        ],
        classes=("Speech", "Gush"),
    ),
    "MSR-VTT": Imitation(
        "video",
        {
            "train_val_videodatainfo.json": msr_vtt((0, 9, "train"), (1, 16, "validate")),
            "test_videodatainfo.json": msr_vtt((2, 9, "test")),
        },
        [
            "TrainValVideo/video0.mp4 9 train clip 0",
            "TrainValVideo/video1.mp4 16 val clip 1",
            "TestVideo/video2.mp4 9 test clip 2",
        ],
    ),
    "WebVid": Imitation(
        "video",
        {
            f"results_2M_{split}.csv": lines(
                "videoid,contentUrl,duration,page_dir,name",
                f'{number},https://h.test/{number}.mp4,PT00H00M11S,000051_000100,"A lake, at dusk"',
            )
            for split, number in (("train", 21), ("val", 22))
        },
        [
            "videos/000051_000100/21.mp4 - train A lake, at dusk",
            "videos/000051_000100/22.mp4 - val A lake, at dusk",
        ],
    ),
    "MMAction2": Imitation(
        "video",
        {
            "k_train_list_videos.txt": "run/a.mp4 0\nsit down/b.mp4 1\n",
            "k_val_list_videos.txt": "run/a.mp4 0\n",
        },
        [
            "videos_train/run/a.mp4 0 train",
            "videos_train/sit down/b.mp4 1 train",
            "videos_val/run/a.mp4 0 val",
        ],
    ),
    "MMAction2, with several labels": Imitation(
        "video",
        {"list.txt": "a.mp4 0 3\nb.mp4 0 2 4\n"},
        ["videos/a.mp4 0+3 -", "videos/b.mp4 0+2+4 -"],
    ),
    "V-JEPA": Imitation(
        "video",
        {"train.csv": "{root}/v/a.mp4 3\n{root}/v/b.mp4 0\n", "val.csv": "{root}/v/c.mp4 3\n"},
        ["v/a.mp4 3 train", "v/b.mp4 0 train", "v/c.mp4 3 val"],
    ),
    "Tiny ImageNet": Imitation(
        "images",
        {
            "val/val_annotations.txt": "val_0.JPEG\tn02\t0\t0\t63\t47\nval_1.JPEG\tn01\t5\t0\t63\t63\n",
            "train/n01/n01_boxes.txt": "n01_0.JPEG\t0\t10\t63\t58\n",
            "wnids.txt": "n02\nn01\n",
        },
        [
            "train/n01/images/n01_0.JPEG n01 train",
            "train/n02/images/n02_0.JPEG n02 train",
            "val/images/val_0.JPEG n02 val",
            "val/images/val_1.JPEG n01 val",
            "test/images/test_0.JPEG - test",
        ],
    ),
    "ImageNet": Imitation(
        "images",
        {
            "LOC_val_solution.csv": lines(
                "ImageId,PredictionString", "ILSVRC2012_val_00000001,n02 85 1 499 272 n02 1 2 3 4 "
            ),
            "LOC_train_solution.csv": lines("ImageId,PredictionString", "n01_18,n01 1 2 3 4 "),
            "ILSVRC/Annotations/CLS-LOC/val/ILSVRC2012_val_00000001.xml": "<annotation><bndbox></bndbox></annotation>",
        },
        [
            "ILSVRC/Data/CLS-LOC/train/n01/n01_18.JPEG n01 train",
            "ILSVRC/Data/CLS-LOC/train/n02/n02_7.JPEG n02 train",
            "ILSVRC/Data/CLS-LOC/val/ILSVRC2012_val_00000001.JPEG n02 val",
            "ILSVRC/Data/CLS-LOC/test/ILSVRC2012_test_00000001.JPEG - test",
        ],
    ),
    "ImageNet, with its devkit": Imitation(
        "images",
        {"ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": "490\n"},
        ["train/n01/n01_18.JPEG n01 -", "train/n02/n02_7.JPEG n02 -"],
        ("val/ILSVRC2012_val_00000001.JPEG",),
    ),
    "Kaggle": Imitation(
        "images",
        {
            "train.csv": "id_code,diagnosis\n007,2\n010,0\n",
            "test.csv": "id_code\n007\n011\n",
            "sample_submission.csv": "id_code,diagnosis\n007,0\n011,0\n",
        },
        [
            "train_images/007.png 2 train",
            "train_images/010.png 0 train",
            "test_images/007.png - test",
            "test_images/011.png - test",
        ],
    ),
    "Kaggle, with columns of 0 and 1": Imitation(
        "images",
        {"train.csv": "image_id,rust,scab\nTrain_0,1,1\nTrain_1,0,1\n"},
        ["images/Train_0.jpg rust+scab -", "images/Train_1.jpg scab -"],
    ),
    "Kaggle, with tags": Imitation(
        "images",
        {"train_v2.csv": "image_name,tags\nt_0,haze primary\nt_1,primary\n"},
        ["train-jpg/t_0.jpg haze+primary -", "train-jpg/t_1.jpg primary -"],
    ),
    "Hugging Face": Imitation(
        "images",
        {
            "train/metadata.csv": "file_name,label\n0.png,a\n1.png,b\n",
            "test/metadata.csv": "file_name,label\n0.png,b\n",
        },
        ["train/0.png a train", "train/1.png b train", "test/0.png b test"],
    ),
    "Hugging Face, with captions": Imitation(
        "images",
        {
            "metadata.jsonl": lines(
                *(json.dumps({"file_name": f"img/{n}.png", "text": f"cat {n}"}) for n in (0, 1))
            )
        },
        ["img/0.png - - cat 0", "img/1.png - - cat 1"],
    ),
    "Lists of names for each split": Imitation(
        "images",
        {"meta/train.txt": "pie/101\nsoup/102\n", "meta/test.txt": "pie/103\nsoup/104\n"},
        [
            "images/pie/101.jpg pie train",
            "images/soup/102.jpg soup train",
            "images/pie/103.jpg pie test",
            "images/soup/104.jpg soup test",
        ],
    ),
}
