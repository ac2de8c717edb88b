#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using Tensorflow;
using Tensorflow.Keras.Engine;
using Tensorflow.NumPy;

/// <summary>Runs and records inference with TensorFlow.NET.</summary>
public static class TensorFlowNetInference
{
    /// <summary>Sets a built model's variables from a file that <c>tfmirror weights</c> saved.</summary>
    public static void LoadWeights(this IModel model, string path) =>
        TfVariables.Load(path, TfVariables.Named(TfVariables.Of(model)), (variable, values) => variable.assign(values));

    /// <summary>
    /// Takes the place of <c>model.predict(inputs)</c>, and records all the layers too. For those, it runs the model a second time.
    /// </summary>
    /// <param name="recorder">The run to write.</param>
    /// <param name="model">A Functional or Sequential model. Of a subclassed one, no layers are recorded.</param>
    /// <param name="inputs">One batch for each of its inputs.</param>
    /// <param name="weights">Whether to record the weights. Without them, the reference's are assumed.</param>
    /// <example><code>Tensors scores = recorder.Predict(model, images);</code></example>
    public static Tensors Predict(this Recorder recorder, IModel model, Tensors inputs, bool weights = true)
    {
        Tensors outputs = model.Apply(inputs, training: false);
        if (!recorder.KeepsNextPrediction)
        {
            recorder.SkipPrediction();
            return outputs;
        }
        NamedArrays? layers = KerasGraph.Layers(model, inputs);
        if (layers is null)
        {
            Console.Error.WriteLine($"tfmirror: {model.Name} is a subclassed model, so its layers are not recorded");
        }
        var variables = TfVariables.Named(weights ? TfVariables.Of(model) : Array.Empty<IVariableV1>());
        recorder.Predict(
            TfArrays.OneOrList(inputs.Select(TfArrays.Copy))!, TfArrays.OneOrList(outputs.Select(TfArrays.Copy))!,
            layers, Copies(variables.Select(it => (it.Name, it.Variable.numpy()))));
        return outputs;
    }

    /// <summary>Takes the place of <c>sess.run(outputs, inputs)</c>, and records chosen tensors of the graph too.</summary>
    /// <param name="recorder">The run to write.</param>
    /// <param name="session">The session that holds the graph.</param>
    /// <param name="inputs">Each input's placeholder and batch, in the model's order.</param>
    /// <param name="outputs">One tensor or several, whose values are returned.</param>
    /// <param name="layers">Tensors to record, in the order computed.</param>
    /// <param name="weights">Variables to record. Without them, the reference's are assumed.</param>
    /// <param name="others">Any other feeds, such as a flag for training.</param>
    /// <example><code>recorder.Predict(sess, new FeedItem[] { (x, images) }, scores, new[] { ("conv", features) });</code></example>
    public static NDArray[] Predict(
        this Recorder recorder, Session session, FeedItem[] inputs, Tensors outputs,
        IEnumerable<(string Name, Tensor Output)>? layers = null, IEnumerable<IVariableV1>? weights = null, FeedItem[]? others = null)
    {
        bool keeps = recorder.KeepsNextPrediction;
        var chosen = TfArrays.Distinct(keeps ? layers : null);
        var variables = TfVariables.Named((keeps ? weights : null) ?? Array.Empty<IVariableV1>())
            .ConvertAll(it => (it.Name, Output: it.Variable.AsTensor()));
        var results = TfArrays.Fetch(
            session, outputs.Concat(chosen.Concat(variables).Select(it => it.Output)), inputs.Concat(others ?? Array.Empty<FeedItem>()).ToArray());
        NDArray[] values = outputs.Select(it => results[it]).ToArray();
        recorder.Predict(
            TfArrays.OneOrList(inputs.Select(feed => TfArrays.Fed(feed, TfArrays.Copy)))!, TfArrays.OneOrList(values.Select(TfArrays.Copy))!,
            Copies(chosen.Select(it => (it.Name, results[it.Output]))), Copies(variables.Select(it => (it.Name, results[it.Output]))));
        return values;
    }

    private static NamedArrays? Copies(IEnumerable<(string Name, NDArray Values)> arrays)
    {
        var copies = new NamedArrays();
        foreach (var (name, values) in arrays)
        {
            copies[name] = TfArrays.Copy(values);
        }
        return copies.Count == 0 ? null : copies;
    }
}
