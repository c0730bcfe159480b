# Published datasets that are known by their annotation files. The first that fits wins.
#
# tables    For each split, or `all`: a pattern for the end of an annotation file's path. One file must be there.
# headings  Names that one of the first lines of such a file holds, whatever their case and punctuation.
# contains  A pattern that the start or the end of such a file holds.
# extras    Patterns for other files that the settings use.
# media     Patterns for the end of a picture's or video's path, each with the template that makes it from a row.
#           The first that some file fits gives `path`, and `local` is added to each table. With none, `download`
#           is added, and a layout without `download` does not fit.
# by_split  Each split's files may be in a folder of their own.
# manifest  With no media here, the table is an ordinary manifest, which needs no settings.
# settings  The config. $train and the like are the files that were found, and whatever names a file that was not
#           is left out. $top is what comes before the first file's match, $folder holds all the files that match,
#           and $dataset holds those and the media. As an entry of `sources`, $media is the folders of the media.
#           $val_folder and the like are the folders that are named after each split, and a named group of
#           the first file's pattern is a placeholder too.
#
# Patterns ignore letter case.

video:
  - name: Kinetics
    tables:
      train: '[^/]*train[^/]*\.(csv|txt)'
      val: '[^/]*val[^/]*\.(csv|txt)'
      test: '(?![^/]*holdout)[^/]*test[^/]*\.csv'
    headings: [youtube_id, time_start, time_end, split]
    media: {'[\w-]{11}_\d{6}_\d{6}\.\w+': "{youtube_id}_{time_start:06d}_{time_end:06d}.*"}
    by_split: true
    manifest: true
    local: {precut: true, missing: skip}
    download: {url: "https://www.youtube.com/watch?v={youtube_id}", start: time_start, end: time_end}
    settings:
      sources:
        - table: {train: $train, val: $val, test: $test}

  - name: UCF101
    tables: {all: '(train|test)list(?P<number>0\d)\.txt'}
    contains: '\A\w+/v_\w+_g\d+_c\d+\.avi'
    extras: {classes: 'classInd\.txt'}
    media: {'[^/]+/v_\w+_g\d+_c\d+\.avi': "{file}"}
    local: {missing: skip}
    notes: ["It has three splits, in the lists 01, 02 and 03."]
    settings:
      sources:
        - table: {train: $top/trainlist$number.txt, test: $top/testlist$number.txt}
          header: [file, class_number]
          separator: " "
          extract: {file: "^(?P<action>[^/]+)/"}
          label: action
      classes: $classes

  - name: HMDB51
    tables: {all: '[^/]+_test_split(?P<number>\d)\.txt'}
    contains: '\A\S+\.avi [012]'
    media: {'[^/]+/[^/]+\.avi': "{action}/{file}"}
    local: {missing: skip}
    notes: ["It has three splits, in split1, split2 and split3. A row's number is 1 for train, 2 for test, and 0 for neither."]
    settings:
      sources:
        - table: $top/*_test_split$number.txt
          header: [file, set]
          separator: " "
          extract: {_file: "^(?P<action>.+)_test_split"}
          only: {set: [1, 2]}
          replace: {set: {1: train, 2: test}}
          split: set
          label: action

  - name: Something-Something
    tables:
      train: '(something-something-v2-)?train\.json'
      val: '(something-something-v2-)?validation\.json'
    contains: '"template"\s*:[^{}]*"placeholders"'
    extras:
      answers: '(something-something-v2-)?test[-_]answers\.csv'
      classes: '(something-something-v2-)?labels\.json'
    media: {'\d+\.\w+': "{id}.*"}
    local: {missing: skip}
    settings:
      sources:
        - table: {train: $train, val: $val}
          remove: {template: '[\[\]]'}
          label: template
          text: label
        - table: {test: $answers}
          header: [id, template]
          separator: ;
          label: template
      classes: $classes

  - name: ActivityNet
    tables: {all: 'activity_?net[^/]*\.json'}
    contains: '"subset"\s*:'
    media: {'v_[\w-]{11}\.\w+': "v_{id}.*", '[\w-]{11}\.\w+': "{id}.*"}
    local: {url: false, missing: skip}
    download: {url: url}
    settings:
      sources:
        - table: $all
          records: database
          explode: annotations
          replace: {subset: {training: train, validation: val, testing: test}}
          split: subset
          label: label
          start: segment[0]
          end: segment[1]

  - name: ActivityNet Captions
    tables: {train: 'train\.json', val: 'val_1\.json'}
    contains: '\A\{\s*"v_[^{}]*\{[^{}]*"timestamps"'
    media: {'v_[\w-]{11}\.\w+': "{id}.*"}
    local: {missing: skip}
    download: {extract: {id: "^v_(?P<ytid>.+)"}, url: "https://www.youtube.com/watch?v={ytid}"}
    settings:
      sources:
        - table: {train: $train, val: $val}
          explode: [timestamps, sentences]
          text: sentences
          start: timestamps[0]
          end: timestamps[1]

  - name: EPIC-Kitchens
    tables:
      train: 'EPIC_(100_train|train_action_labels)\.csv'
      val: 'EPIC_100_validation\.csv'
      test: 'EPIC_100_test_timestamps\.csv'
    headings: [video_id, start_timestamp, stop_timestamp]
    extras: {classes: 'EPIC_(100_)?verb_classes\.csv'}
    media: {'P\d\d_\d+\.\w+': "{video_id}.*"}
    local: {missing: skip}
    notes: ["The label is the verb. For the noun, use noun_class and the file of noun classes."]
    settings:
      sources:
        - table: {train: $train, val: $val, test: $test}
          label: verb_class
          text: narration
          start: start_timestamp
          end: stop_timestamp
      classes: $classes

  - name: Charades
    tables: {train: 'Charades_v1_train\.csv', test: 'Charades_v1_test\.csv'}
    headings: [subject, script, actions]
    extras: {classes: 'Charades_v1_classes\.txt'}
    media: {'[A-Z0-9]{5}\.\w+': "{id}.*"}
    local: {missing: skip}
    notes:
      - "Each video has all of its actions. For an item for each action, replace `multi_label` with"
      - "`label: action`, `start: from` and `end: to`."
    settings:
      sources:
        - table: {train: $train, test: $test}
          explode: {column: actions, separator: ;}
          extract: {actions: '(?P<action>\S+) (?P<from>\S+) (?P<to>\S+)'}
          multi_label: action
          text: script
      classes: $classes

  - name: VGGSound
    tables: {all: 'vggsound\.csv'}
    contains: '\A[\w-]{11},\d+,'
    media: {'[\w-]{11}_\d{6}\.\w+': "{ytid}_{start_seconds:06d}.*"}
    local: {precut: true, missing: skip}
    download: {url: "https://www.youtube.com/watch?v={ytid}", start: start_seconds, duration: 10}
    settings:
      sources:
        - table: $all
          header: [ytid, start_seconds, label, split]
          label: label
          split: split

  - name: VGGSound
    tables: {train: 'train\.csv', test: 'test\.csv'}
    contains: '\A[\w-]{11}_\d{6}\.mp4,\D'
    media: {'[\w-]{11}_\d{6}\.mp4': "{file}"}
    local: {missing: skip}
    settings:
      sources:
        - table: {train: $train, test: $test}
          header: [file, label]
          separator: ","
          label: label

  - name: AudioSet
    tables: {train: 'balanced_train_segments\.csv', more: 'unbalanced_train_segments\.csv', test: 'eval_segments\.csv'}
    headings: [YTID, start_seconds, positive_labels]
    extras: {classes: 'class_labels_indices\.csv'}
    media:
      '[\w-]{11}_\d+\.000_\d+\.000\.\w+': "{ytid}_{start_seconds}_{end_seconds}.*"
      '[\w-]{11}_\d{6}\.\w+': "{ytid}_{start_seconds:06d}.*"
      'Y[\w-]{11}\.\w+': "Y{ytid}.*"
      '[\w-]{11}\.\w+': "{ytid}.*"
    local: {precut: true, missing: skip}
    download: {url: "https://www.youtube.com/watch?v={ytid}", start: start_seconds, end: end_seconds}
    notes: ["Files here are taken for the 10-second clips. If they are whole videos, replace `precut` with", "`start: start_seconds` and `end: end_seconds`."]
    settings:
      sources:
        - table: {train: [$train, $more], test: $test}
          header: [ytid, start_seconds, end_seconds, positive_labels]
          multi_label: {column: positive_labels, separator: ","}
          label_names: {table: $classes, key: mid, name: display_name}
      classes: $classes

  - name: MSR-VTT
    tables:
      all: '((train_val_)?videodatainfo[^/]*|MSR_?-?VTT(_data)?)\.json'
      more: 'test_videodatainfo\.json'
    contains: '"sen_id"|"start time"'
    media: {'video\d+\.\w+': "{video_id}.*"}
    local: {url: false, precut: true, missing: skip}
    download: {url: url, start: start time, end: end time}
    settings:
      sources:
        - &msrvtt
          table: $all
          records: videos
          join: {table: $all, records: sentences, key: video_id}
          replace: {split: {validate: val}}
          split: split
          label: category
          text: caption
        - <<: *msrvtt
          table: $more
          join: {table: $more, records: sentences, key: video_id}

  - name: WebVid
    tables: {train: '[^/]*train[^/]*\.csv', val: '[^/]*val[^/]*\.csv'}
    headings: [videoid, contentUrl, page_dir]
    media: {'\d+_\d+/\d+\.\w+': "{page_dir}/{videoid}.*", '\d+\.\w+': "{videoid}.*"}
    local: {url: false, missing: skip}
    download: {url: contentUrl}
    settings:
      sources:
        - table: {train: $train, val: $val}
          text: name

images:
  - name: Tiny ImageNet
    tables: {val: 'val/val_annotations\.txt'}
    contains: '\A\S+\tn\d+\t'
    media: {'val/images/[^/]+': "val/images/{file}"}
    notes: [Its test images have no labels.]
    settings:
      sources:
        - $top/train
        - table: {val: $val}
          header: [file, wnid, left, top, right, bottom]
          label: wnid
        - $top/test

  - name: ImageNet
    tables: {val: 'LOC_val_solution\.csv'}
    headings: [ImageId, PredictionString]
    media: {'[^/]*val[^/]*/ILSVRC2012_val_\d+\.\w+': null}
    settings:
      sources:
        - $train_folder
        - table: {val: $val}
          extract: {PredictionString: '^(?P<wnid>\S+)'}
          label: wnid
          path: $val_folder/{ImageId}.*
        - $test_folder

  - name: ImageNet
    tables: {val: 'ILSVRC2012_validation_ground_truth\.txt'}
    contains: '\A\d+\s'
    media: {'[^/]*val[^/]*/ILSVRC2012_val_\d+\.\w+': null}
    notes:
      - "The validation images are left out: the devkit's numbers for them are not those of the class folders."
      - "To use them, put Kaggle's LOC_val_solution.csv in this folder, or sort them into a folder for each class."
    settings:
      sources:
        - $train_folder

  - name: Conceptual Captions
    tables: {train: 'Train[-_]GCC-training\.tsv', val: 'Validation[-_]GCC-[\d.]+-Validation\.tsv'}
    contains: '\A[^\t\n]*\thttps?://'
    download: {url: url}
    notes: [Many of its links are dead. Raise `max_failed` to publish without those.]
    settings:
      sources:
        - table: {train: $train, val: $val}
          header: [caption, url]
          separator: "\t"
          text: caption

  - name: Roboflow
    tables: {all: '_annotations\.(coco\.json|csv)'}
    contains: '"bbox"|xmin'
    media: &any {'[^/]+': null}
    settings: {sources: [$dataset], boxes: $dataset}

  - name: COCO
    tables: {train: '[^/]*train[^/]*\.json', val: '[^/]*val[^/]*\.json', test: '[^/]*test[^/]*\.json'}
    contains: &coco '\A(?=[\s\S]*"bbox"\s*:)(?=[\s\S]*"image_id"\s*:)(?=[\s\S]*"category_id"\s*:)\s*\{'
    media: *any
    by_split: true
    settings: {sources: [$media], boxes: {train: $train, val: $val, test: $test}}

  - name: COCO
    tables: {all: '[^/]+\.json'}
    contains: *coco
    media: *any
    settings: {sources: [$media], boxes: $all}

  - name: Pascal VOC
    tables: {all: '[^/]+\.xml'}
    contains: '<bndbox>'
    media: *any
    settings: {sources: [$media], boxes: $folder}

  - name: YOLO
    tables: {all: '[^/]+\.txt'}
    contains: '\A(?=.*\.)\d+( +[01](\.\d+)?| +\d\.\d+e-\d+){4,} *(\r?\n|\Z)'
    media: *any
    settings: {sources: [$media], boxes: $dataset}
