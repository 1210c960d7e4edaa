"""A photograph under a 1-bit mask from Pillow, whose true bytes are 255: its area, its mean colour, and a cut-out."""

import numpy as np
from PIL import Image, ImageDraw
from skimage.data import astronaut

import rise


def cut_out(photo, mask):
    inside = photo * mask[..., None]
    return mask.sum(), inside.sum((0, 1)) / mask.sum(), inside + photo // 4 * ~mask[..., None]


def main():
    photo = astronaut()
    picture = Image.new("1", photo.shape[1::-1])
    ImageDraw.Draw(picture).ellipse((150, 20, 300, 210), fill=1)
    mask = np.asarray(picture.convert("L").convert("1"))
    found = rise.program(cut_out)(photo, mask)
    np.testing.assert_equal(found, cut_out(photo, mask))
    print(f"The mask's {found[0]} pixels hold the byte {mask.view(np.uint8).max()}, and have the mean colour", found[1])
    print("All three results equal NumPy's exactly.")


if __name__ == "__main__":
    main()
