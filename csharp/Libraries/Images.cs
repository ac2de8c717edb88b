using SixLabors.ImageSharp;
using SixLabors.ImageSharp.PixelFormats;
using SixLabors.ImageSharp.Processing;
using TfMirror.Recording;

namespace Libraries;

/// <summary>The pixels for microsoft/resnet-50, google/vit-base-patch16-224 and facebook/detr-resnet-50, by ImageSharp.</summary>
internal static class Images
{
    private static readonly float[] ImageNetMean = [0.485f, 0.456f, 0.406f];
    private static readonly float[] ImageNetDeviation = [0.229f, 0.224f, 0.225f];
    private static readonly float[] Halves = [0.5f, 0.5f, 0.5f];

    public static ShapedArray NaiveResNet(string path)
    {
        using var image = Image.Load<Rgb24>(path);
        image.Mutate(it => it.Resize(new ResizeOptions { Size = new Size(224, 224), Mode = ResizeMode.Crop }));
        return Normalized(image, ImageNetMean, ImageNetDeviation);
    }

    public static ShapedArray RightResNet(string path)
    {
        using var image = Upright(path);
        // Python rounds down, both the long side and the corner of the crop.
        int shortSide = Math.Min(image.Width, image.Height);
        int width = 256 * image.Width / shortSide, height = 256 * image.Height / shortSide;
        image.Mutate(it => it
            .Resize(width, height, KnownResamplers.Bicubic)
            .Crop(new Rectangle((width - 224) / 2, (height - 224) / 2, 224, 224)));
        return Normalized(image, ImageNetMean, ImageNetDeviation);
    }

    public static ShapedArray NaiveVit(string path)
    {
        using var image = Image.Load<Rgb24>(path);
        image.Mutate(it => it.Resize(224, 224));
        return Normalized(image, Halves, Halves);
    }

    public static ShapedArray RightVit(string path)
    {
        using var image = Upright(path);
        image.Mutate(it => it.Resize(224, 224, KnownResamplers.Triangle));
        return Normalized(image, Halves, Halves);
    }

    public static ShapedArray NaiveDetr(string path)
    {
        using var image = Image.Load<Rgb24>(path);
        image.Mutate(it => it.Resize(new ResizeOptions { Size = new Size(1333, 800), Mode = ResizeMode.Max }));
        return WithMask(image);
    }

    public static ShapedArray RightDetr(string path)
    {
        using var image = Upright(path);
        image.Mutate(it => it.Resize(DetrSize(image.Width, image.Height), KnownResamplers.Triangle, compand: false));
        return WithMask(image);
    }

    private static Image<Rgb24> Upright(string path)
    {
        var image = Image.Load<Rgb24>(path);
        image.Mutate(it => it.AutoOrient());
        return image;
    }

    // The short side is 800, or less if the long one would pass 1333.
    private static Size DetrSize(int width, int height)
    {
        double shortSide = Math.Min(width, height), longSide = Math.Max(width, height);
        double exact = Math.Min(800, 1333 * shortSide / longSide);
        int newShort = (int)Math.Round(exact);
        int newLong = (int)(newShort == shortSide ? longSide : exact * longSide / shortSide);
        return width < height ? new Size(newShort, newLong) : new Size(newLong, newShort);
    }

    private static NamedArrays WithMask(Image<Rgb24> image) => new()
    {
        ["pixel_values"] = Normalized(image, ImageNetMean, ImageNetDeviation),
        ["pixel_mask"] = new ShapedArray(Enumerable.Repeat(1L, image.Height * image.Width).ToArray(), 1, image.Height, image.Width),
    };

    private static float[,,,] Normalized(Image<Rgb24> image, float[] mean, float[] deviation)
    {
        var values = new float[1, 3, image.Height, image.Width];
        for (int y = 0; y < image.Height; y++)
        {
            for (int x = 0; x < image.Width; x++)
            {
                Rgb24 pixel = image[x, y];
                values[0, 0, y, x] = (pixel.R / 255f - mean[0]) / deviation[0];
                values[0, 1, y, x] = (pixel.G / 255f - mean[1]) / deviation[1];
                values[0, 2, y, x] = (pixel.B / 255f - mean[2]) / deviation[2];
            }
        }
        return values;
    }
}
