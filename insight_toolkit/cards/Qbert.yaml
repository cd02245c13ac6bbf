goal: >-
  Hop on every cube of the pyramid until all have the colour of the score. Avoid the purple ball and the snake
  that it becomes, and do not hop off the edge, except onto a disk.
complete: true
controls:
  UP: {description: hops up and to the right}
  RIGHT: {description: hops down and to the right}
  DOWN: {description: hops down and to the left}
  LEFT: {description: hops up and to the left}
objects:
  disk:
    description: a disk that carries the player to the top
    count: 2
    looks:
      - {width: [8, 8], height: [2, 2], x: [0, 24], y: [130, 146], still: null}
      - {width: [8, 8], height: [2, 2], x: [136, 160], y: [130, 146], still: null}
  player:
    description: Q*bert
    looks: [{colors: ["#b55328"], width: [4, 12], height: [8, 28]}]
  snake:
    description: the purple ball, or the snake that it becomes
    looks: [{colors: ["#9246c0"], width: [4, 12], height: [5, 28]}]
  green_thing:
    description: Sam, who changes cubes back, or the green ball; both are safe to catch
    optional: true
    count: 2
    looks: [{colors: ["#328432"], width: [4, 12], height: [5, 28]}]
  done_cube:
    description: the top of a cube that has the colour of the score
    count: 21
    # The cubes' sides tell the round. This holds for the first four: the fifth starts as the second ends.
    looks:
      - &top
        colors: ["#d2d240"]
        scenery: ["#54b899", "#aaaaaa"]
        width: [16, 20]
        height: [3, 5]
        y: [30, 190]
        still: null
      - {<<: *top, colors: ["#2d57b0"], scenery: ["#b47a30"]}
      - {<<: *top, colors: ["#6f6f6f"], scenery: ["#aaaaaa"]}
  cube:
    description: the top of a cube that has still to be hopped on
    count: 21
    looks:
      - {<<: *top, colors: ["#2d57b0", "#d2d240", "#c0c0c0", "#548ad2"], scenery: []}
      - {width: [20, 20], height: [5, 5], y: [30, 190], still: null}
